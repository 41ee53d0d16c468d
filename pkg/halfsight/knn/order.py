"""The strict order of rows by (distance, enrolment), tested without division."""

from collections.abc import Sequence
from dataclasses import dataclass

from halfsight.knn.shape import Shape
from halfsight.mpc.party import Party
from halfsight.mpc.ring import Bits, Ring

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

    async def nearer(self, party: Party, left: Ring, right: Ring) -> Bits:
        """Shares of "left comes before right". Costs one product and one sign test.

        Shifting the cross product up past the places widens its ring by as much.
        """
        crossed = await party.product(left[:PLACE], right[UNION::-1], self.cross_bits)
        key = (crossed[UNION] - crossed[OVERLAP]) << self.place_bits
        return await party.sign(key + left[PLACE] - right[PLACE], self.key_bits)
