"""Bundles as one server holds them during a run: all on disk, and a batch in memory."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from halfsight.feed.blind.bundle import Half
from halfsight.feed.blind.layout import BLOCK, GROUP, POST_BITS, WEIGHT_BITS
from halfsight.feed.features import FEATURE_BITS, FEATURES
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.narrow import NARROW_BITS, Narrow, narrowed
from halfsight.mpc.ring import Ring
from halfsight.mpc.routing import RouteMasks, Routing

_LIFTED = np.dtype([("weight", "<u8"), ("features", "<u4", FEATURES)])


class Spool:
    """A list of byte strings in a file with no name, so that memory does not grow with users."""

    def __init__(self, folder: Path | None = None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115  It lasts until `close`.
        self._ends = [0]

    def __len__(self) -> int:
        return len(self._ends) - 1

    def append(self, item: bytes) -> None:
        self._file.seek(self._ends[-1])
        self._ends.append(self._ends[-1] + self._file.write(item))

    def read(self, index: int) -> bytes:
        self._file.seek(self._ends[index])
        return self._file.read(self._ends[index + 1] - self._ends[index])

    def close(self) -> None:
        self._file.close()


class Batch:
    """Consecutive users' halves. Arrays over their posts or blocks lie user after user."""

    def __init__(self, halves: list[bytes]) -> None:
        self.halves = list(map(Half.of, halves))
        self.rows = self.halves[0].layout.rows
        self.groups = np.array([half.layout.groups for half in self.halves])

    def route(self, party: DealtParty, legs: tuple[int, ...]) -> Routing:
        """Order fresh masks for these legs of the users' routes."""
        spec = RouteMasks(self.rows, tuple(h.layout.extent.slots for h in self.halves), legs)
        seeds = b"".join(half.route_seed for half in self.halves)
        return Routing(party, spec, seeds, [half.tau for half in self.halves])

    def by_user(self, blocks: NDArray[Any]) -> NDArray[Any]:
        """Sum an array over each user's blocks."""
        counts = self.groups // BLOCK
        return np.add.reduceat(blocks, counts.cumsum() - counts, dtype=blocks.dtype)

    async def lift(self, party: DealtParty) -> tuple[bytes, Narrow]:
        """The XOR shares as additive ones: the posts' for `Posts.of`, and "this pick is read".

        Any bits make numbers within range, which is why a client sends bits.
        """
        parts = [np.split(h.bits(party.index), [h.layout.posts * POST_BITS]) for h in self.halves]
        post_bits, used = (np.concatenate(column) for column in zip(*parts, strict=True))
        weight_bits, feature_bits = np.hsplit(post_bits.reshape(-1, POST_BITS), [WEIGHT_BITS])
        posts = np.empty(len(weight_bits), _LIFTED)
        posts["weight"] = _numbers(await party.bits_to_ring(weight_bits))
        feature_bits = feature_bits.reshape(-1, FEATURES, FEATURE_BITS)
        posts["features"] = _numbers(await party.bits_to_ring(feature_bits, NARROW_BITS))
        return posts.tobytes(), narrowed(await party.bits_to_ring(used, NARROW_BITS))


@dataclass(frozen=True, repr=False)
class Posts:
    """Additive shares of a batch's posts."""

    weights: Ring
    features: Narrow
    """As (blocks, posts a block, features)."""

    @classmethod
    def of(cls, lifted: bytes) -> "Posts":
        posts = np.frombuffer(lifted, _LIFTED)
        return cls(posts["weight"], posts["features"].reshape(-1, BLOCK * GROUP, FEATURES))


def _numbers(bits: Ring) -> Ring:
    numbers: Ring = bits @ (1 << np.arange(bits.shape[-1], dtype=np.uint64))
    return numbers
