"""A query from its XOR shares to shares of its label. Both servers run each function."""

import functools
import itertools
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence

import numpy as np

from halfsight.knn import shuffle_select, sort_and_swap, threshold_kselect
from halfsight.knn.order import LABEL, Columns, Order
from halfsight.knn.shape import Method, Shape, check_k
from halfsight.knn.table import Block, similarities
from halfsight.knn.vote import vote
from halfsight.mpc.party import Party
from halfsight.mpc.ring import Ring
from halfsight.mpc.shuffle import Shuffle

_BATCH_CELLS = 1 << 18  # queries × rows at a time: enough to share rounds, and within the cache

_Nearest = Callable[[Party, Order, Columns, int], Awaitable[Columns]]
_METHODS: dict[Method, tuple[Callable[[Order], int], _Nearest]] = {
    Method.SHUFFLE_SELECT: (shuffle_select.ring_bits, shuffle_select.nearest),
    Method.THRESHOLD_KSELECT: (threshold_kselect.ring_bits, threshold_kselect.nearest),
    Method.SORT_AND_SWAP: (sort_and_swap.ring_bits, sort_and_swap.nearest),
    Method.SORT_AND_SWAP_BY_ROW: (
        sort_and_swap.ring_bits,
        functools.partial(sort_and_swap.nearest, schedule=sort_and_swap.by_row),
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
    """This party's one-byte share of each query's class index, from blocks in enrolment order.

    Replenish the stock afterwards, once the answers are on their way.
    """
    order = Order(shape, sum(map(len, blocks)))
    check_k(k, order.rows)
    placed = dict(zip(itertools.accumulate(map(len, blocks), initial=0), blocks, strict=False))
    answers: list[int] = []
    for batch in _batches(len(queries), order.rows, shape):
        if answers:
            await party.stock.replenish()
        columns = await _nearest(party, order, placed, queries[batch], k, method)
        label_bits = shape.label_bits + (columns[LABEL].shape[1] > k)
        answers += await vote(party, shape, columns[LABEL], label_bits, k)
    return answers


async def anticipate(party: Party, shape: Shape, blocks: Sequence[Block]) -> None:
    """After the rows change, order the parts of a default query that are made to fit them."""
    order = Order(shape, sum(map(len, blocks)))
    scan = party.scan_needs([block.likes for block in blocks])
    await party.stock.reserve([*scan, Shuffle(order.rows, order.widths)])


async def shortlist(
    party: Party,
    order: Order,
    blocks: Mapping[int, Block],
    queries: Sequence[bytes],
    k: int,
    method: Method = Method.SHUFFLE_SELECT,
) -> Ring:
    """One shard's nearest min(k, rows) for each query, as (columns, queries, rows).

    `order` is that of the whole data set. `blocks` come in that order, each under the place of its
    first row. There must be at least one.
    """
    rows = sum(map(len, blocks.values()))
    k = min(k, rows)
    lists = []
    for batch in _batches(len(queries), rows, order.shape):
        columns = await _nearest(party, order, blocks, queries[batch], k, method)
        if columns[LABEL].shape[1] > k:
            columns = await _unmarked(party, order, columns, k)
        lists.append(np.stack(list(columns)))
        await party.stock.replenish()
    return np.concatenate(lists, axis=1)


async def decide(party: Party, order: Order, shortlists: Sequence[Ring], k: int) -> list[int]:
    """What `classify` returns, from every shard's shortlist.

    The rows are shuffled afresh, so nobody learns which shard a neighbour came from.
    """
    check_k(k, order.rows)
    table = np.concatenate(shortlists, axis=2)
    answers: list[int] = []
    for batch in _batches(table.shape[1], table.shape[2], order.shape):
        if answers:
            await party.stock.replenish()
        columns = await shuffle_select.nearest(party, order, table[:, batch], k)
        answers += await vote(party, order.shape, columns[LABEL], order.shape.label_bits, k)
    return answers


def _batches(queries: int, rows: int, shape: Shape) -> Iterator[slice]:
    step = max(_BATCH_CELLS // max(rows, shape.items, shape.classes**2), 1)
    return (slice(start, start + step) for start in range(0, queries, step))


async def _nearest(
    party: Party,
    order: Order,
    blocks: Mapping[int, Block],
    queries: Sequence[bytes],
    k: int,
    method: Method,
) -> Columns:
    """Either just the nearest k rows, or all rows with the others marked in their labels."""
    ring_bits, nearest = _METHODS[method]
    held = list(blocks.values())
    overlaps, unions = await similarities(party, order.shape, held, queries, ring_bits(order))
    labels = np.concatenate([block.labels for block in held])
    places = party.public(np.concatenate([np.arange(at, at + len(b)) for at, b in blocks.items()]))
    return await nearest(party, order, np.broadcast_arrays(overlaps, unions, places, labels), k)


async def _unmarked(party: Party, order: Order, columns: Columns, k: int) -> Ring:
    """Drop the marked rows. After a shuffle, the marks are a uniform choice of all but k rows."""
    label_bits = order.shape.label_bits + 1
    table = await party.permute(list(columns), (*order.widths[:LABEL], label_bits))
    marked = await party.open_bits(await party.sign(table[LABEL], label_bits))
    kept: Ring = table[:, marked == 0]
    return kept.reshape(len(table), -1, k)
