"""Secret shuffles of shared tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from halfsight.mpc.compound import compounds
from halfsight.mpc.correlation import Arrays, CompoundField, Correlation, Desk, Field
from halfsight.mpc.prg import Prg
from halfsight.mpc.ring import Ring, kernel, pack_all, reads, unpack_all, writes
from halfsight.mpc.session import Session
from halfsight.mpc.supply import Supply

Orders = NDArray[np.int64]
"""One permutation a row."""


class _OrderField(Field):
    def draw(self, prg: Prg, count: int) -> NDArray[Any]:
        return draw_orders(prg, count, self.shape[0])


@dataclass(frozen=True)
class Shuffle(Correlation):
    """Each party's permutation and masks, with shares of what the masks become on their way."""

    rows: int
    widths: tuple[int, ...]

    def free(self, index: int) -> Sequence[Field]:
        return _OrderField(shape=(self.rows,)), *self.derived()

    def derived(self) -> Sequence[Field]:
        return [CompoundField.of(word, self.rows) for word in compounds(self.widths)]

    def relate(self, first: Arrays, second: Arrays, desk: Desk) -> Arrays:
        return [
            _moved(word.add(late, _moved(early, first[0])), second[0])
            for word, late, early in zip(compounds(self.widths), first[1:], second[1:], strict=True)
        ]


async def permute(
    party: Session, stock: Supply, columns: Sequence[Ring], widths: tuple[int, ...]
) -> Ring:
    """The second party masks its shares and sends them. Each in turn then moves the whole table."""
    tables, rows = columns[0].shape
    words = compounds(widths)
    own, *rest = await stock.take(Shuffle(rows, widths), tables)
    masks, shares = rest[: len(words)], rest[len(words) :]
    parts = iter(columns)
    joined = [word.join(parts) for word in words]

    async def send(values: Sequence[Ring]) -> None:
        masked = zip(words, values, masks, strict=True)
        await party.peer.send(pack_all((word.subtract(x, m), word.bits) for word, x, m in masked))

    async def receive() -> list[Ring]:
        forms = [((tables, rows), word.bits, np.uint64) for word in words]
        return unpack_all(await party.peer.receive(), forms)

    party.rounds += 2
    if party.index == 1:
        await send(joined)
    coin = draw_orders(party.coin, tables, rows)
    received = await receive()
    if party.index == 0:
        held = zip(words, received, joined, strict=True)
        await send([_moved(word.add(theirs, mine), own) for word, theirs, mine in held])
    else:
        held = zip(words, received, shares, strict=True)
        shares = [word.add(_moved(theirs, own), mine) for word, theirs, mine in held]
    table = np.empty((len(columns), tables, rows), np.uint64)
    parts = iter(table)
    for word, share in zip(words, shares, strict=True):
        word.split(_moved(share, coin), parts)
    return table


def draw_orders(prg: Prg, tables: int, rows: int) -> Orders:
    """Exactly uniform permutations, by Fisher and Yates's method.

    Several times faster than `Prg.permutation`, which clients use as it needs no compiled code.
    """
    orders = np.empty((tables, rows), np.int64)
    done = np.zeros(1, np.int64)
    while left := orders.size - int(done[0]):
        _insert_at_random(prg.array(left, np.uint32), orders, done)
    return orders


def _moved(words: Ring, orders: Orders) -> Ring:
    moved = np.empty_like(words)
    _gather(words, orders, moved)
    return moved


@kernel(reads(1, numba.uint32), writes(2, numba.int64), writes(1, numba.int64))
def _insert_at_random(draws: NDArray[np.uint32], orders: Orders, done: NDArray[np.int64]) -> None:
    """Go on from `done` entries. A draw from the last, partial run of remainders is passed over."""
    table, row = divmod(done[0], orders.shape[1])
    for draw in draws:
        back = np.uint32(draw % np.uint32(row + 1))
        if np.int64(draw) - np.int64(back) + row < 1 << 32:
            place = np.uint64(row - np.int64(back))
            orders[table, row] = orders[table, place]
            orders[table, place] = row
            row += 1
            if row == orders.shape[1]:
                table, row = table + 1, 0
    done[0] = table * orders.shape[1] + row


@kernel(reads(2), reads(2, numba.int64), writes(2))
def _gather(words: Ring, orders: Orders, moved: Ring) -> None:
    for table in range(orders.shape[0]):
        for row in range(orders.shape[1]):
            moved[table, row] = words[table, np.uint64(orders[table, row])]
