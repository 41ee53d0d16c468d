"""A reader's own past: which posts to learn from, and how a post looks beside them.

Sampling takes two steps, so that a device decrypts only what it uses: `draw` picks among post
ids, and `History` reads the posts that were picked.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import cycle, islice
from math import sqrt
from typing import Generic, TypeVar

import numpy as np

from halfsight.feed.features import text_features
from halfsight.feed.posts import Delivered, Post, emphasis, kept
from halfsight.feed.tokens import tokenise
from halfsight.mpc.prg import Prg

PASSED = 4
MAX_GROUPS = 128
MAX_WRITTEN = 200
_MOST_PASSED = 24  # a group, on the device; more costs decryptions and ranks no better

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
    order = Prg(sha256(seed).digest()[:16], b"sample").permutation(len(passed))
    width = max(PASSED, min(_MOST_PASSED, min(len(passed), MAX_GROUPS * PASSED) // len(latest)))
    picks = np.resize(order, (len(latest), width)).tolist()
    return [
        Draw(post, tuple(passed[index] for index in row))
        for post, row in zip(latest, picks, strict=True)
    ]


def wanted(draws: Iterable[Draw[K]]) -> set[K]:
    """The posts that `History` will read."""
    return {post for drawn in draws for post in (drawn.reposted, *drawn.passed)}


class History:
    """One reader's training groups, and the features that depend on their past.

    `groups` is for the servers, with `PASSED` passed-over posts each. `wide_groups` stays on the
    device and has all that were drawn, which is more when reposts are few.
    """

    def __init__(
        self, draws: Sequence[Draw[K]], posts: Mapping[K, Delivered], written: Iterable[str]
    ) -> None:
        """`written` is the reader's own posts, oldest first. Missing posts are left out."""
        self._hashtags: set[str] = set()
        self._written, self._reposted = _Profile(), _Profile()
        for tokens in map(tokenise, list(written)[-MAX_WRITTEN:]):
            self._hashtags.update(tokens.hashtags, (f"#{tag}" for tag in tokens.hashtags))
            self._written.add(emphasis(kept(tokens.words)))
        self.wide_groups: list[Group] = []
        for drawn in draws:
            passed = [self.analyse(posts[post]) for post in drawn.passed if post in posts]
            if drawn.reposted in posts and passed:
                # A repost joins the history only after its group is analysed. So, like a post
                # to be ranked, a sample is compared with earlier reposts and never with itself.
                reposted = self.analyse(posts[drawn.reposted])
                filled = tuple(islice(cycle(passed), len(drawn.passed)))
                self.wide_groups.append(Group(reposted, filled))
                self._reposted.add(emphasis(reposted.words))
        self.groups = [Group(wide.reposted, wide.passed[:PASSED]) for wide in self.wide_groups]

    def analyse(self, post: Delivered) -> Post:
        """Read a post as this reader's model does."""
        tokens = tokenise(post.text)
        words = kept(tokens.words)
        stressed = emphasis(words)
        levels = text_features(
            tokens,
            like_posts=self._written.likeness(stressed),
            like_reposts=self._reposted.likeness(stressed),
            own_hashtags=len(self._hashtags.intersection(tokens.words)),
        )
        return Post(post.publisher, words, post.social + levels, post.vector)


class _Profile:
    """The sum of some posts, each a vector of length one over its words."""

    def __init__(self) -> None:
        self._sum: dict[str, float] = {}
        self._squared_length = 0.0

    def add(self, post: Mapping[str, float]) -> None:
        self._squared_length += 2 * self._dot(post) + bool(post)
        for word, weight in post.items():
            self._sum[word] = self._sum.get(word, 0.0) + weight

    def likeness(self, post: Mapping[str, float]) -> float:
        """The cosine between the post and the sum."""
        return self._dot(post) / sqrt(self._squared_length) if self._sum else 0.0

    def _dot(self, post: Mapping[str, float]) -> float:
        total = self._sum
        return sum([total[word] * weight for word, weight in post.items() if word in total])
