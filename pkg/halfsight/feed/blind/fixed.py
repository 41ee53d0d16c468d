"""Fixed-point numbers on shares: how many fraction bits each quantity has, and helpers.

All that is as large as the table or the slots lives modulo 2**32, with a sign bit and one bit
spare for truncation. That leaves scores a range of ±1,024 and table entries ±128. A sound model
stays under 16 and 8. One that leaves its range is noise, and fails the run's final check.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from halfsight.feed.blind.layout import WEIGHT_BITS
from halfsight.feed.blind.release import FEATURE_WEIGHT_BITS, SCORE_BITS
from halfsight.mpc.party import Party
from halfsight.mpc.ring import Ring

SCORE = SCORE_BITS
USER = 9
TABLE = SCORE - USER
FEATURE_WEIGHT = FEATURE_WEIGHT_BITS
FEATURE = SCORE - FEATURE_WEIGHT
"""Of a feature's level, read as its value."""
ALPHA = WEIGHT_BITS
COEFFICIENT = 10
"""Of the gradient by slot and by row."""
GAIN = 2
GAINED = COEFFICIENT + GAIN
"""Of a user's gradient times their gain, the quarters of it that count."""
MOVER = 8
"""Of a user's vector as it moves the table. A batch's 2**7 users, each with a gradient under 2**3
and a vector under 2**2, then add up to less than 2**30."""
TABLE_SUM = 23
"""Of the table while it gathers updates."""
SUM = 32
"""Of the other parameters while they gather updates, modulo 2**64."""
MEAN = 16
"""Of a mean over one user's pairs."""

COMPARED_BITS = 40
"""Margins are under 2**37 whatever the model or a bundle holds, so this width always fits them."""


def fixed(values: ArrayLike, bits: int) -> Any:
    """Public numbers with this many fraction bits, modulo 2**64."""
    return np.rint(np.multiply(values, 2.0**bits)).astype(np.int64).astype(np.uint64)


async def negative(party: Party, x: Ring, bits: int = COMPARED_BITS) -> Ring:
    """Shares of 1 where x is negative, and of 0 elsewhere."""
    return await party.bits_to_ring(await party.sign(x, bits))


async def clip(party: Party, x: Ring, low: ArrayLike, high: ArrayLike) -> Ring:
    """Shares of x, held between public fixed-point bounds."""
    room = np.stack([x - party.public(low), party.public(high) - x])
    under, over = await party.product(await negative(party, room), room)
    clipped: Ring = x - under + over
    return clipped
