"""What a user submits for training: the paper's equation 10, with a group's k sent once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from halfsight.errors import InvalidInputError, LimitError
from halfsight.feed.features import FEATURES, MAX_LEVEL
from halfsight.feed.history import MAX_GROUPS, PASSED, Group
from halfsight.feed.posts import Post
from halfsight.feed.split.lists import SEALED_BYTES, seal_list

MAX_NAME = 255


@dataclass(frozen=True, repr=False)
class Samples:
    """One user's groups. Each has five publishers and five lists, the reposted post's first."""

    publishers: Sequence[str]
    lists: Sequence[bytes]
    leads: bytes
    """For each pair, the differences of its 14 levels, as signed bytes."""

    def __post_init__(self) -> None:
        if not 1 <= self.groups <= MAX_GROUPS:
            raise LimitError(f"samples hold from 1 to {MAX_GROUPS} groups, not {self.groups}")
        if not (
            len(self.publishers) == len(self.lists) == self.groups * (1 + PASSED)
            and len(self.leads) == self.groups * PASSED * FEATURES
            and all(len(sealed) == SEALED_BYTES for sealed in self.lists)
            and all(len(name) <= MAX_NAME for name in self.publishers)
            and np.abs(np.frombuffer(self.leads, np.int8).astype(int)).max() <= MAX_LEVEL
        ):
            raise InvalidInputError("the samples are not well formed; update the client")

    @property
    def groups(self) -> int:
        return len(self.lists) // (1 + PASSED)

    @classmethod
    def of(cls, groups: Sequence[Group], indexes: Mapping[str, bytes], ws_key: bytes) -> Self:
        """Run by a client that has the index of every word in its groups."""
        posts = posts_of(groups)
        levels = np.frombuffer(b"".join(post.features for post in posts), np.int8)
        by_group = levels.reshape(len(groups), 1 + PASSED, FEATURES)
        return cls(
            [post.publisher[:MAX_NAME] for post in posts],
            [seal_list(ws_key, (indexes[word] for word in post.words)) for post in posts],
            (by_group[:, :1] - by_group[:, 1:]).tobytes(),
        )


def posts_of(groups: Sequence[Group]) -> list[Post]:
    """Every post of the groups, in the order in which it is sent."""
    return [post for group in groups for post in (group.reposted, *group.passed)]
