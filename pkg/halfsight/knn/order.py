"""The strict order of rows by (distance, enrolment), tested without division."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba

from halfsight.knn.shape import Shape
from halfsight.mpc.party import Party
from halfsight.mpc.ring import Bits, Ring, kernel, reads, writes

OVERLAP, UNION, PLACE, LABEL = range(4)
Columns = Sequence[Ring] | Ring
"""Shares of those four for every row, each as (queries, rows)."""


@dataclass(frozen=True)
class Order:
    """The widths at which rows of one data set compare."""

    shape: Shape
    rows: int

    @property
    def cross_bits(self) -> int:
        """Enough for the signed difference of two products of an overlap and a union."""
        return (self.shape.items * (self.shape.items + 1)).bit_length() + 1

    @property
    def place_bits(self) -> int:
        return (self.rows - 1).bit_length()

    @property
    def key_bits(self) -> int:
        return self.cross_bits + self.place_bits

    @property
    def widths(self) -> tuple[int, int, int, int]:
        """The width at which each column must be shared."""
        return self.cross_bits, self.cross_bits, self.key_bits, self.shape.label_bits

    async def nearer(self, party: Party, groups: Ring) -> Bits:
        """Shares of "a group's first row comes before this one", for each of its other rows.

        `groups` is (columns, groups, rows). Shifting the cross product up past the places widens
        its ring by as much.
        """
        keys = await party.cross(groups[UNION], groups[OVERLAP], self.cross_bits)
        _break_ties(groups[PLACE], self.place_bits, keys)
        return await party.sign(keys, self.key_bits)


@kernel(reads(2), numba.uint64, writes(2))
def _break_ties(places: Ring, bits: Any, keys: Ring) -> None:
    for group in range(keys.shape[0]):
        for at in range(keys.shape[1]):
            keys[group, at] = (keys[group, at] << bits) + places[group, 0] - places[group, at + 1]
