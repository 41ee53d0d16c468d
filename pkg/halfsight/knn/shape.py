"""The public facts about a data set and a query, and the widths that follow from them."""

from dataclasses import dataclass
from enum import StrEnum

from halfsight.errors import InvalidInputError, LimitError

MAX_ITEMS = 32_000
"""Overlaps are counted modulo 2**16, and widening them needs the top bit clear."""
MAX_CLASSES = 256


class Method(StrEnum):
    """How the k nearest rows are found. All give the same answer."""

    SHUFFLE_SELECT = "shuffle-select"
    THRESHOLD_KSELECT = "threshold-kselect"
    SORT_AND_SWAP = "sort-and-swap"
    SORT_AND_SWAP_BY_ROW = "sort-and-swap-by-row"
    """The paper's own schedule, with about n·k sequential swaps. For comparison only."""


@dataclass(frozen=True)
class Shape:
    """The size of a data set's catalogue and of its class list."""

    items: int
    classes: int

    def __post_init__(self) -> None:
        if self.items < 1:
            raise InvalidInputError("a data set needs at least 1 item")
        if self.classes < 2:
            raise InvalidInputError(f"a data set needs at least 2 classes, not {self.classes}")
        if self.items > MAX_ITEMS:
            raise LimitError(f"{self.items:,} items are over the limit of {MAX_ITEMS:,}")
        if self.classes > MAX_CLASSES:
            raise LimitError(f"{self.classes:,} classes are over the limit of {MAX_CLASSES}")

    @property
    def query_bytes(self) -> int:
        """The size of one share of a query: a bit an item."""
        return (self.items + 7) // 8

    @property
    def row_bytes(self) -> int:
        """The size of one share of a row: a byte for the label, then a bit an item."""
        return 1 + self.query_bytes

    @property
    def label_bits(self) -> int:
        """How many low bits of the label's byte count."""
        return (self.classes - 1).bit_length()

    @property
    def count_bits(self) -> int:
        """A ring that holds any number of likes with its top bit clear."""
        return self.items.bit_length() + 1


def check_k(k: int, rows: int, min_k: int = 1) -> None:
    """Refuse a k that a data set of this many rows does not allow."""
    if k < min_k:
        raise InvalidInputError(f"k = {k} is under this data set's minimum of {min_k}")
    if k > rows:
        raise InvalidInputError(f"k = {k} is more than the {rows:,} profiles in this data set")
