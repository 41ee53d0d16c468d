"""The strict order of rows by (distance, enrolment), tested without division."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from halfsight.knn.shape import Shape
from halfsight.mpc.party import Party
from halfsight.mpc.ring import Bits, Ring

OVERLAP, UNION, PLACE, LABEL = range(4)
"""The first axis of an array of rows."""


@dataclass(frozen=True)
class Order:
    """The widths at which rows of one data set compare."""

    cross_bits: int
    place_bits: int

    @classmethod
    def of(cls, shape: Shape, rows: int) -> Self:
        return cls((shape.items * (shape.items + 1)).bit_length() + 1, (rows - 1).bit_length())

    @property
    def key_bits(self) -> int:
        return self.cross_bits + self.place_bits

    async def nearer(self, party: Party, left: Ring, right: Ring) -> Bits:
        """Shares of "left comes before right". Costs one product and one sign test.

        Overlaps and unions need `cross_bits`, places `key_bits`. Shifting the cross product up
        past the places widens its ring by as much.
        """
        crossed = await party.product(left[:PLACE], right[UNION::-1], self.cross_bits)
        key = (crossed[UNION] - crossed[OVERLAP]) << self.place_bits
        return await party.sign(key + left[PLACE] - right[PLACE], self.key_bits)


def as_rows(party: Party, overlaps: Ring, unions: Ring, labels: Ring) -> list[Ring]:
    """The four columns, each as (queries, rows)."""
    places = party.public(np.arange(len(labels)))
    return list(np.broadcast_arrays(overlaps, unions, places, labels))
