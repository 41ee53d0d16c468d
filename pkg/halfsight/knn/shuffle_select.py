"""Shuffle the rows, then select with the comparisons in the open.

The order is strict and the shuffle is uniform and secret, so the opened bits are those of a
random permutation whatever the data. Any strategy may therefore choose the next comparisons from
the earlier results. This one keeps the number of stages low: four at 8,000 rows.
"""

import functools
import math
from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from halfsight.knn.order import LABEL, Columns, Order
from halfsight.mpc.party import Party
from halfsight.mpc.ring import Bits

_STAGE_COMPARISONS = 3000  # about as many take as long as one stage's rounds
_MIN_COMPARISONS = 200  # a query's part of a stage in a large batch
_MIN_PIVOTS = 5  # fewer random pivots narrow the search less than one well-chosen one

_Rows = NDArray[np.int64]
_Search = Generator[tuple[_Rows, _Rows], Bits, _Rows]
"""Yields pairs of rows, and is sent whether each left row is nearer than its right one."""


def ring_bits(order: Order) -> int:
    """The width at which this method needs overlaps and unions."""
    return order.cross_bits


async def nearest(party: Party, order: Order, columns: Columns, k: int) -> Columns:
    """Each query's k nearest rows, in no particular order."""
    queries, rows = columns[LABEL].shape
    table = (await party.permute(list(columns), order.widths)).reshape(len(columns), -1)

    budget = max(_STAGE_COMPARISONS // queries, _MIN_COMPARISONS)
    searches = [_search(np.arange(rows) + query * rows, k, budget) for query in range(queries)]
    found = np.empty((queries, k), np.int64)
    results: dict[int, Bits | None] = dict.fromkeys(range(queries))
    while True:
        asked = {}
        for query, result in results.items():
            try:
                search = searches[query]
                asked[query] = next(search) if result is None else search.send(result)
            except StopIteration as stop:
                found[query] = stop.value
        if not asked:
            return table.take(found, axis=1)
        sides = zip(*asked.values(), strict=True)
        left, right = (table[:LABEL].take(np.concatenate(side), axis=1) for side in sides)
        opened = await party.open_bits(await order.nearer(party, left, right))
        ends = np.cumsum([len(pairs[0]) for pairs in asked.values()])
        results = dict(zip(asked, np.split(opened, ends[:-1]), strict=True))


def _search(rows: _Rows, k: int, budget: int) -> _Search:
    """The k nearest rows. `budget` is how many comparisons are worth spending to save a stage."""
    chosen = []
    while k < len(rows):
        if len(rows) ** 2 <= 3 * budget:
            rows = (yield from _sorted(rows))[:k]
            break
        if budget >= _MIN_PIVOTS * len(rows):
            pivots = rows[: budget // len(rows)]
        else:
            size = math.isqrt(max(4 * budget // 3, len(rows) // 6))
            pivots = _bracket((yield from _sorted(rows[:size])), k / len(rows))
        nearer = yield np.repeat(pivots, len(rows)), np.tile(rows, len(pivots))
        buckets = nearer.reshape(len(pivots), -1).sum(axis=0, dtype=np.int64)
        boundary = np.bincount(buckets).cumsum().searchsorted(k)
        chosen.append(rows[buckets < boundary])
        k -= len(chosen[-1])
        rows = rows[buckets == boundary]
        if k < len(rows):  # a pivot is the farthest row of its bucket
            rows = rows[(rows != pivots[:, None]).all(axis=0)]
    return np.concatenate([*chosen, rows])


def _sorted(rows: _Rows) -> _Search:
    """The rows from nearest to farthest, by comparing all pairs at once."""
    left, right = _all_pairs(len(rows))
    nearer = yield rows[left], rows[right]
    return rows[np.bincount(np.where(nearer, right, left), minlength=len(rows)).argsort()]


def _bracket(sample: _Rows, fraction: float) -> _Rows:
    """The one or two rows of a sorted sample that most likely enclose this quantile."""
    mean = fraction * len(sample)
    spread = 2 * math.sqrt(mean * (1 - fraction))
    ranks = math.floor(mean - spread) - 1, max(math.floor(mean + spread), 1)
    return sample[[rank for rank in ranks if 0 <= rank < len(sample)] or [len(sample) // 2]]


@functools.lru_cache(maxsize=128)
def _all_pairs(count: int) -> tuple[_Rows, _Rows]:
    left, right = np.triu_indices(count, 1)
    return left, right
