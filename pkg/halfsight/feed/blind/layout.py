"""The public shape of a bundle: all that a server learns from one."""

from dataclasses import dataclass

from halfsight.errors import InvalidInputError
from halfsight.feed.features import FEATURE_BITS, FEATURES
from halfsight.feed.history import MAX_GROUPS, PASSED
from halfsight.feed.posts import MAX_WORDS
from halfsight.mpc.routes import Extent

MIN_ROWS = 4_096
MAX_ROWS = 65_536
"""Routes name a row in two bytes."""

GROUP = 1 + PASSED
"""Posts a group, the reposted one first."""
SLOTS = MAX_WORDS + 1
"""Slots a post, the publisher's last."""
BLOCK = 8
"""Groups are padded to whole blocks, and the last of each block is held out for validation."""
WEIGHT_BITS = 8
"""The weight of a post's words is a fraction with this many bits."""
POST_BITS = WEIGHT_BITS + FEATURES * FEATURE_BITS


def check_rows(rows: int) -> None:
    """Refuse a table size outside the limits."""
    if not MIN_ROWS <= rows <= MAX_ROWS:
        raise InvalidInputError(f"a table has {MIN_ROWS:,} to {MAX_ROWS:,} rows, not {rows:,}")


@dataclass(frozen=True)
class Layout:
    """The table that a bundle is built for, and its padded number of groups."""

    rows: int
    groups: int

    def __post_init__(self) -> None:
        check_rows(self.rows)
        if self.groups % BLOCK or not 0 < self.groups <= MAX_GROUPS:
            raise InvalidInputError(
                f"a bundle has a multiple of {BLOCK} groups, up to {MAX_GROUPS}, not {self.groups}"
            )

    @property
    def posts(self) -> int:
        return self.groups * GROUP

    @property
    def extent(self) -> Extent:
        return Extent(self.rows, self.posts * SLOTS)

    @property
    def bits(self) -> int:
        """Its secret bits: each post's weight and features, then whether each pick is read."""
        return self.posts * POST_BITS + self.extent.picks
