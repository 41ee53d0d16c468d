"""The paper's Sort-and-Swap: a fixed network of oblivious swaps that leaves the nearest k first."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from halfsight.knn.order import LABEL, Columns, Order
from halfsight.mpc.party import Party

_Places = NDArray[np.int64]
Layers = Iterator[tuple[_Places, _Places]]
"""Disjoint pairs of places at a time. The nearer row of a pair goes to the first place."""


def ring_bits(order: Order) -> int:
    """The width at which this method needs overlaps and unions."""
    return max(order.widths)


def in_lanes(rows: int, k: int) -> Layers:
    """Sort every block of about k rows, then swap each block into its neighbour, all at once."""
    width = 1 << (k - 1).bit_length()
    places = np.arange(rows)
    yield from _sort_blocks(places, width)
    gap = width
    while gap < rows:
        places = places[places % (2 * gap) < width]
        yield from _pairs(places, (places + gap) ^ (width - 1), rows)
        yield from _sort_bitonic(places, width, rows)
        gap *= 2


def by_row(rows: int, k: int) -> Layers:
    """The paper's schedule: sort the first k rows, then pass each other row along them."""
    yield from _sort_blocks(np.arange(k), 1 << (k - 1).bit_length())
    for row in range(k, rows):
        for place in range(k):
            yield np.array([place]), np.array([row])


async def nearest(
    party: Party,
    order: Order,
    columns: Columns,
    k: int,
    schedule: Callable[[int, int], Layers] = in_lanes,
) -> Columns:
    """Each query's k nearest rows, in order. Opens only masked values."""
    table, bits = np.stack(list(columns)), ring_bits(order)
    for near, far in schedule(table.shape[2], k):
        first, second = table.take(near, axis=2), table.take(far, axis=2)
        pairs = np.stack([second[:LABEL], first[:LABEL]], axis=-1).reshape(LABEL, -1, 2)
        swap = await party.bits_to_ring(await order.nearer(party, pairs), bits)
        moved = await party.product(swap.reshape(first.shape[1:]), second - first, bits)
        table[..., near] = first + moved
        table[..., far] = second - moved
    return table[..., :k]


def _sort_blocks(places: _Places, width: int) -> Layers:
    """Batcher's bitonic sort within each aligned block of `width` places."""
    for size in (2 << level for level in range(width.bit_length() - 1)):
        yield from _pairs(places, places ^ (size - 1), len(places))
        yield from _sort_bitonic(places, size // 2, len(places))


def _sort_bitonic(places: _Places, width: int, rows: int) -> Layers:
    for level in reversed(range(width.bit_length() - 1)):
        yield from _pairs(places, places ^ (1 << level), rows)


def _pairs(places: _Places, partners: _Places, rows: int) -> Layers:
    """One layer. A place past the end counts as farthest, so it never swaps."""
    real = (places < partners) & (partners < rows)
    if real.any():
        yield places[real], partners[real]
