"""A post as the device receives it, and as the model reads it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from math import hypot
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from halfsight.errors import ProtocolError
from halfsight.feed.features import MAX_LEVEL, NO_SOCIAL, SOCIAL

MAX_WORDS = 32
_CACHED_WORDS = 1 << 15
_CACHED_POSTS = 1 << 10  # a whole history, which is read twice


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Delivered:
    """A decrypted post, with what the SP attached to it."""

    publisher: str
    text: str
    social: bytes = NO_SOCIAL
    vector: NDArray[np.float32] | None = None
    """Under `split`, the mean of its words' vectors in the current model."""

    def __post_init__(self) -> None:
        if len(self.social) != SOCIAL or max(self.social) > MAX_LEVEL:
            raise ProtocolError(f"a post needs {SOCIAL} feature levels of at most {MAX_LEVEL}")


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Post:
    """A post analysed for one reader."""

    publisher: str
    words: tuple[str, ...]
    features: bytes
    vector: NDArray[np.float32] | None = None

    @property
    def weight(self) -> float:
        """Each word's weight, 1/√Z."""
        return len(self.words) ** -0.5 if self.words else 0.0


def kept(words: Sequence[str]) -> tuple[str, ...]:
    """The words that stand for a post, in training and in ranking alike.

    The most salient stay. Ties go by a checksum, so that two posts which share a word tend to
    agree on keeping it.
    """
    return tuple(words if len(words) <= MAX_WORDS else sorted(words, key=_precedence)[:MAX_WORDS])


@lru_cache(_CACHED_POSTS)
def emphasis(words: tuple[str, ...]) -> Mapping[str, float]:
    """The words' saliences, scaled to a vector of length one."""
    saliences = list(map(_salience, words))
    length = hypot(*saliences)
    return {word: salience / length for word, salience in zip(words, saliences, strict=True)}


@lru_cache(_CACHED_WORDS)
def word_row(word: str, rows: int) -> int:
    """The row of the shared table that a word reads."""
    return _digest(word, b"word") % rows


@lru_cache(_CACHED_WORDS)
def publisher_row(name: str, rows: int) -> int:
    """The row of the shared table that a publisher reads."""
    return _digest(name, b"publisher") % rows


@lru_cache(_CACHED_WORDS)
def _salience(word: str) -> float:
    """How much a word is likely to say: most for hashtags and mentions, then by its length.

    Length stands in for rarity. It needs no list of any language's common words, and it ranks
    better than the frequencies in one reader's few posts. Bytes put scripts on a like footing.
    """
    return (1.5 if word[0] in "#@" else min(len(word.encode()), 10) / 10) ** 2


@lru_cache(_CACHED_WORDS)
def _precedence(word: str) -> tuple[float, int]:
    return -_salience(word), crc32(word.encode())


def _digest(text: str, kind: bytes) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8, person=kind).digest(), "little")
