"""A query from its XOR shares to shares of its label."""

import functools
from collections.abc import Awaitable, Callable, Sequence

import numpy as np

from halfsight.knn import shuffle_select, sort_and_swap, threshold_kselect
from halfsight.knn.shape import Method, Shape, check_k
from halfsight.knn.table import Block, similarities
from halfsight.knn.vote import vote
from halfsight.mpc.party import Party
from halfsight.mpc.ring import Ring

_BATCH_CELLS = 1 << 17  # queries × rows at a time: enough to share rounds, and within the cache

_Neighbours = Callable[[Party, Shape, Ring, Ring, Ring, int], Awaitable[tuple[Ring, int]]]
_METHODS: dict[Method, tuple[Callable[[Shape, int], int], _Neighbours]] = {
    Method.SHUFFLE_SELECT: (shuffle_select.ring_bits, shuffle_select.neighbours),
    Method.THRESHOLD_KSELECT: (threshold_kselect.ring_bits, threshold_kselect.neighbours),
    Method.SORT_AND_SWAP: (sort_and_swap.ring_bits, sort_and_swap.neighbours),
    Method.SORT_AND_SWAP_BY_ROW: (
        sort_and_swap.ring_bits,
        functools.partial(sort_and_swap.neighbours, schedule=sort_and_swap.by_row),
    ),
}


async def classify(
    party: Party,
    shape: Shape,
    blocks: Sequence[Block],
    queries: Sequence[bytes],
    k: int,
    method: Method = Method.SHUFFLE_SELECT,
) -> list[int]:
    """This party's one-byte share of each query's class index.

    Run by both servers, on the same blocks in enrolment order.
    """
    rows = sum(map(len, blocks))
    check_k(k, rows)
    ring_bits, neighbours = _METHODS[method]
    labels = np.concatenate([block.labels for block in blocks])
    step = max(_BATCH_CELLS // max(rows, shape.items, shape.classes**2), 1)
    answers: list[int] = []
    for start in range(0, len(queries), step):
        batch = queries[start : start + step]
        overlaps, unions = await similarities(party, shape, blocks, batch, ring_bits(shape, rows))
        nearest, label_bits = await neighbours(party, shape, overlaps, unions, labels, k)
        answers += (await vote(party, shape, nearest, label_bits, k)).tolist()
        await party.stock.replenish()
    return answers
