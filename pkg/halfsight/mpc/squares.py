"""Exact sums of squares modulo 2**64, of values that are shared only modulo 2**32.

The parties open c = x + 2**30 + r modulo 2**32. As in truncation, with k = c - 2**30,
x = k - r + 2**32·t·b, where t is "c's top bit is clear" and b is r's top bit. So modulo 2**64

    x² = k² - 2·k·r + r² + 2**33·t·(k·b - r·b)

which is linear in what the dealer shares: r, r², b and r·b.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from halfsight.mpc.correlation import Arrays, Desk, Field
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.narrow import Narrow, OneOff, narrow_field, open_narrow
from halfsight.mpc.ring import Ring

_OFFSET = 1 << 30


@dataclass(frozen=True)
class SquareMasks(OneOff):
    """Masks for vectors of these lengths, laid end to end."""

    lengths: tuple[int, ...]

    def free(self, index: int) -> Sequence[Field]:
        return (narrow_field(sum(self.lengths)),)

    def derived(self) -> Sequence[Field]:
        # The parties' own parts of r add up to r + 2**32·carry, so the carry's shares widen r.
        return narrow_field(3, sum(self.lengths)), Field(64, (len(self.lengths),))

    def relate(self, first: Arrays, second: Arrays, desk: Desk) -> Arrays:
        mask = first[0][0] + second[0][0]
        top = mask >> 31
        carry = mask < first[0][0]
        return [np.stack([carry, top, mask * top]), self.sums(np.square(mask, dtype=np.uint64))]

    def sums(self, values: Ring) -> Ring:
        """The sum of each vector."""
        return np.add.reduceat(values, np.cumsum((0, *self.lengths[:-1])))


async def sums_of_squares(party: DealtParty, spec: SquareMasks, x: Narrow) -> Ring:
    """Shares of each vector's squared norm. Needs -2**30 <= x < 2**30, and `spec` ordered.

    Costs a round, 4 bytes a value each way, and 12 from the dealer.
    """
    mask, (carry, top, top_mask), mask_squares = await spec.take(party)
    opened = await open_narrow(party, x + mask + np.uint32(_OFFSET * party.index))

    def finish() -> Ring:
        k = opened.astype(np.uint64) - np.uint64(_OFFSET)
        low = opened - np.uint32(_OFFSET)
        high = low * carry + (low * top - top_mask) * (opened < 1 << 31)
        terms = (high.astype(np.uint64) << 33) - 2 * k * mask
        if party.index == 0:
            terms += k * k
        squares: Ring = spec.sums(terms) + mask_squares
        return squares

    return await asyncio.to_thread(finish)
