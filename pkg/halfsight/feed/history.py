"""A reader's own past: which posts to learn from, and how a post looks beside them.

Sampling takes two steps, so that a device decrypts only what it uses: `draw` picks among post
ids, and `History` reads the posts that were picked.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from math import sqrt
from typing import Generic, TypeVar

import numpy as np

from halfsight.feed.features import text_features
from halfsight.feed.posts import Delivered, Post, kept
from halfsight.feed.tokens import tokenise
from halfsight.mpc.prg import Prg

PASSED = 4
MAX_GROUPS = 128
MAX_WRITTEN = 200

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True, slots=True, repr=False)
class Draw(Generic[K]):
    """The ids of one reposted post and of those to compare it with."""

    reposted: K
    passed: tuple[K, ...]


@dataclass(frozen=True, slots=True, repr=False)
class Group:
    """One reposted post, and posts that the reader received and did not repost."""

    reposted: Post
    passed: tuple[Post, ...]


def draw(received: Sequence[K], reposted: Sequence[K], seed: bytes) -> list[Draw[K]]:
    """Pick passed-over posts for each of the latest reposts. Both lists run oldest first.

    The seed is a secret of the device: the SP knows both lists, and must not know the sample.
    """
    liked = dict.fromkeys(reposted)
    passed = [post for post in received if post not in liked]
    latest = list(liked)[-MAX_GROUPS:]
    if not passed or not latest:
        return []
    key = sha256(seed).digest()[:16]
    order = Prg(key, b"sample").permutation(len(passed))
    picks = np.resize(order, (len(latest), PASSED)).tolist()
    return [
        Draw(post, tuple(passed[index] for index in row))
        for post, row in zip(latest, picks, strict=True)
    ]


def wanted(draws: Iterable[Draw[K]]) -> set[K]:
    """The posts that `History` will read."""
    return {post for drawn in draws for post in (drawn.reposted, *drawn.passed)}


class History:
    """One reader's training groups, and the features that depend on their past."""

    def __init__(
        self, draws: Sequence[Draw[K]], posts: Mapping[K, Delivered], written: Iterable[str]
    ) -> None:
        """`written` is the reader's own posts, oldest first. Missing posts are left out."""
        own = [tokenise(text) for text in list(written)[-MAX_WRITTEN:]]
        self._hashtags = {
            word for tokens in own for tag in tokens.hashtags for word in (tag, f"#{tag}")
        }
        self._written = _Profile()
        for tokens in own:
            self._written.add(kept(tokens.words))
        self._reposted = _Profile()
        self.groups: list[Group] = []
        for drawn in draws:
            passed = [posts[post] for post in drawn.passed if post in posts]
            if drawn.reposted not in posts or not passed:
                continue
            # A group joins the history only after it is analysed, so it never counts itself.
            others = [self.analyse(post) for post in passed]
            group = Group(self.analyse(posts[drawn.reposted]), tuple(others * PASSED)[:PASSED])
            self.groups.append(group)
            self._reposted.add(group.reposted.words)

    def analyse(self, post: Delivered) -> Post:
        """Read a post as this reader's model does."""
        tokens = tokenise(post.text)
        words = kept(tokens.words)
        levels = text_features(
            tokens,
            like_posts=self._written.likeness(words),
            like_reposts=self._reposted.likeness(words),
            own_hashtags=len(self._hashtags.intersection(tokens.words)),
        )
        return Post(post.publisher, words, post.social + levels, post.vector)


class _Profile:
    """The words of a growing set of posts."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._squares = 0

    def add(self, words: Sequence[str]) -> None:
        self._squares += sum(2 * self._counts[word] + 1 for word in words)
        self._counts.update(words)

    def likeness(self, words: Sequence[str]) -> float:
        """The cosine between these words and the set's."""
        shared = sum(filter(None, map(self._counts.get, words)))
        return shared / sqrt(self._squares * len(words)) if shared else 0.0
