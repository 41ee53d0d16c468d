"""The paper's Threshold-kSelect: a binary search for the cut-off, with every count kept secret."""

import numpy as np

from halfsight.knn.order import Columns, Order
from halfsight.knn.shape import Shape
from halfsight.mpc.party import Party
from halfsight.mpc.ring import Ring


def ring_bits(order: Order) -> int:
    """The width at which this method needs overlaps and unions."""
    return _steps(order.shape) + (order.shape.items + 1).bit_length() + 1


async def nearest(party: Party, order: Order, columns: Columns, k: int) -> Columns:
    """Every row, with a further top bit on its label that is set unless it is among the nearest k.

    Opens only masked values. The search finds, bit by bit, the highest T at which k rows have a
    similarity of at least T / (2**steps - 1). It keeps each row's slack, which is
    overlap·(2**steps - 1) - T·union, and never forms T itself.
    """
    overlaps, unions, places, labels = columns
    shape, rows = order.shape, labels.shape[1]
    bits, count_bits = ring_bits(order), (2 * rows + 2).bit_length() + 1

    async def negative(x: Ring, width: int, to: int) -> Ring:
        return await party.bits_to_ring(await party.sign(x, width), to)

    slack = overlaps * np.uint64((1 << _steps(shape)) - 1)
    for step in reversed(range(_steps(shape))):
        below = await negative(slack - (unions << step), bits, count_bits)
        excess = below.sum(axis=1, keepdims=True) - party.public(rows - k + 1)
        enough_left = await negative(excess, count_bits, bits)
        slack -= await party.product(enough_left, unions, bits - step) << step

    # Rows above the last interval are in, those below are out, and those in it enter in order.
    below, not_above = await negative(np.stack([slack, slack - unions]), bits, count_bits)
    above = party.public(1) - not_above
    rank = above.sum(axis=1, keepdims=True) + (not_above - below).cumsum(axis=1)
    room = party.public(k) - rank + (above - below) * np.uint64(rows + 1)
    left_out = await negative(room, count_bits, 1)
    return overlaps, unions, places, labels + (left_out << shape.label_bits)


def _steps(shape: Shape) -> int:
    """Enough halvings that the last interval holds one value of overlap / union."""
    return ((shape.items + 1) ** 2).bit_length()
