"""Shuffle the rows, then select with the comparisons in the open.

The order is strict and the shuffle is uniform and secret, so the opened bits are those of a
random permutation whatever the data. Any strategy may therefore choose the next comparisons from
the earlier results. This one keeps the number of stages low: four at 8,000 rows.
"""

import math
from collections.abc import Generator

import numba
import numpy as np
from numpy.typing import NDArray

from halfsight.knn.order import LABEL, Columns, Order
from halfsight.mpc.party import Party
from halfsight.mpc.ring import Bits, kernel, reads, writes

_STAGE_COMPARISONS = 3000  # about as many take as long as one stage's rounds
_MIN_COMPARISONS = 500  # a query's part of a stage in a large batch
_MIN_PIVOTS = 5  # fewer random pivots narrow the search less than one well-chosen one
_GROUP = 8  # rows that share one masked copy of the row that they are compared with

_Rows = NDArray[np.int64]
_Search = Generator[_Rows, Bits, _Rows]
"""Yields groups of rows, and is sent whether each group's first is nearer than each other one."""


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
        groups = table[:LABEL].take(np.concatenate(list(asked.values())), axis=1)
        opened = await party.open_bits(await order.nearer(party, groups))
        results = {}
        for query, own in asked.items():
            results[query], opened = opened[: len(own)], opened[len(own) :]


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
        groups = np.empty((len(pivots), -(-len(rows) // _GROUP), 1 + _GROUP), np.int64)
        _fill(pivots, rows, 0, groups)
        nearer = yield groups.reshape(-1, 1 + _GROUP)
        before, rows = _divide(pivots, rows, nearer.reshape(len(pivots), -1), k)
        chosen.append(before)
        k -= len(before)
    return np.concatenate([*chosen, rows])


def _sorted(rows: _Rows) -> _Search:
    """The rows from nearest to farthest. Round a circle, each meets the half that follow it."""
    groups = np.empty((len(rows), -(-(len(rows) // 2) // _GROUP), 1 + _GROUP), np.int64)
    _fill(rows, rows, 1, groups)
    nearer = yield groups.reshape(-1, 1 + _GROUP)
    return _rank(rows, nearer.reshape(len(rows), -1))


def _bracket(sample: _Rows, fraction: float) -> _Rows:
    """The one or two rows of a sorted sample that most likely enclose this quantile."""
    mean = fraction * len(sample)
    spread = 2 * math.sqrt(mean * (1 - fraction))
    ranks = math.floor(mean - spread) - 1, max(math.floor(mean + spread), 1)
    return sample[[rank for rank in ranks if 0 <= rank < len(sample)] or [len(sample) // 2]]


@kernel(reads(1, numba.int64), reads(1, numba.int64), numba.int64, writes(3, numba.int64))
def _fill(firsts: _Rows, rows: _Rows, step: int, groups: _Rows) -> None:
    """The groups of first i take the rows in a circle, starting at step·(i + 1)."""
    for first in range(len(firsts)):
        at = step * (first + 1)
        for group in range(groups.shape[1]):
            groups[first, group, 0] = firsts[first]
            for other in range(_GROUP):
                at = at if at < len(rows) else 0
                groups[first, group, 1 + other] = rows[at]
                at += 1


@kernel(reads(1, numba.int64), reads(2, numba.uint8))
def _rank(rows: _Rows, nearer: Bits) -> _Rows:
    count = len(rows)
    ranks = np.zeros(count, np.int64)
    for first in range(count):
        # Opposite rows of an even circle have met twice, and count once.
        for gap in range(1, (count - 1 + (2 * first < count)) // 2 + 1):
            ranks[(first + gap) % count if nearer[first, gap - 1] else first] += 1
    ranked = rows.copy()
    for at in range(count):
        ranked[ranks[at]] = rows[at]
    return ranked


@kernel(reads(1, numba.int64), reads(1, numba.int64), reads(2, numba.uint8), numba.int64)
def _divide(pivots: _Rows, rows: _Rows, nearer: Bits, k: int) -> tuple[_Rows, _Rows]:
    """The rows that are surely among the nearest k, and those that still may be.

    A row's bucket is the number of pivots that are nearer, so a pivot is its bucket's farthest.
    """
    buckets = np.zeros(len(rows), np.int64)
    for pivot in range(len(pivots)):
        for at in range(len(rows)):
            buckets[at] += nearer[pivot, at]
    sizes = np.zeros(len(pivots) + 1, np.int64)
    for bucket in buckets:
        sizes[bucket] += 1
    boundary = sure = 0
    while sure + sizes[boundary] < k:
        sure += sizes[boundary]
        boundary += 1
    all_needed = sure + sizes[boundary] == k
    kept = np.empty(sure + sizes[boundary], np.int64)
    before, within = 0, sure
    for at in range(len(rows)):
        if buckets[at] < boundary:
            kept[before] = rows[at]
            before += 1
        elif buckets[at] == boundary:
            needed = True
            for pivot in pivots:
                needed &= all_needed or rows[at] != pivot
            kept[within] = rows[at]
            within += needed
    return kept[:sure], kept[sure:within]
