"""The back end with a dealer, and its scan.

The matrix X is opened once, a block of rows at a time, as D = X - A. A vector q is opened as
e = q - r with a fresh r, and party i's share of X·q is D·q_i + A_i·e + (A·r)_i. A mask A covers
one block's contents for one session and is never used for other contents: that would open the
difference of the two.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray

from halfsight.mpc.correlation import Arrays, Correlation, Desk, Field
from halfsight.mpc.link import Link
from halfsight.mpc.party import SCAN_BITS, HeldRows, Party
from halfsight.mpc.prg import SEED_BYTES
from halfsight.mpc.ring import Ring, kernel, reads, require_size, writes
from halfsight.mpc.session import toss_coin
from halfsight.mpc.stock import Stock, mask_stream

_INLINE_PRODUCTS = 1 << 26  # a few milliseconds; more would hold up the event loop

_Matrix = NDArray[np.uint16]


@dataclass(frozen=True)
class ScanMask(Correlation):
    """A mask r for one vector, with shares of A·r over blocks given as (number, rows)."""

    blocks: tuple[tuple[int, int], ...]
    columns: int

    def free(self, index: int) -> Sequence[Field]:
        return (Field(SCAN_BITS, (self.columns,), dtype=np.uint16),)

    def derived(self) -> Sequence[Field]:
        return (Field(SCAN_BITS, (sum(rows for _, rows in self.blocks),), dtype=np.uint16),)

    def relate(self, first: Arrays, second: Arrays, desk: Desk) -> Arrays:
        for number, rows in self.blocks:
            if number not in desk.masks:
                parts = (mask_stream(seed, number) for seed in desk.seeds)
                mine, theirs = (part.array((rows, self.columns), np.uint16) for part in parts)
                desk.masks[number] = mine + theirs
        return [_apply([desk.masks[number] for number, _ in self.blocks], first[0] + second[0])]


@dataclass(frozen=True)
class ForgetMask(Correlation):
    """Frees a long-lived mask at the dealer."""

    number: int

    def relate(self, first: Arrays, second: Arrays, desk: Desk) -> Arrays:
        desk.masks.pop(self.number, None)
        return []


class DealtParty(Party):
    """One of two servers that have a dealer."""

    stock: Stock

    @classmethod
    async def join(cls, index: int, peer: Link, dealer: Link) -> Self:
        """Start a session on new links."""
        party = cls(index, peer, await toss_coin(index, peer))
        seed = await dealer.receive()
        require_size(seed, SEED_BYTES)
        party.stock = Stock(index, seed, dealer)
        return party

    async def hold_rows(self, rows: Ring) -> HeldRows:
        """Open the rows under a new mask, and keep D and A_i side by side."""
        number, stream = self.stock.new_mask()
        mask = stream.array(rows.shape, np.uint16)
        opened = await self.open(rows - mask, SCAN_BITS)
        return HeldRows(np.hstack([opened, mask], dtype=np.uint16, casting="same_kind"), number)

    def release_rows(self, block: HeldRows) -> None:
        self.stock.tell(ForgetMask(block.number))

    def scan_needs(self, blocks: Sequence[HeldRows]) -> Sequence[Correlation]:
        columns = blocks[0].matrix.shape[1] // 2
        return [ScanMask(tuple([(b.number, len(b.matrix)) for b in blocks]), columns)]

    async def scan(self, blocks: Sequence[HeldRows], vectors: Ring) -> Ring:
        matrices = [block.matrix for block in blocks]
        (spec,) = self.scan_needs(blocks)
        mask, masked_product = await self.stock.take(spec, len(vectors))
        both = np.hstack([vectors, await self.open(vectors - mask, SCAN_BITS)])
        if both.size * masked_product.shape[1] < _INLINE_PRODUCTS:
            products = _apply(matrices, both)
        else:
            products = await asyncio.to_thread(_apply, matrices, both)
        products += masked_product
        return products.astype(np.uint64)


def _apply(matrices: Sequence[_Matrix], vectors: Ring) -> _Matrix:
    narrow = vectors.astype(np.uint16)
    products = np.empty((len(vectors), sum(map(len, matrices))), np.uint16)
    start = 0
    for matrix in matrices:
        _multiply(matrix, narrow, start, products)
        start += len(matrix)
    return products


@kernel(reads(2, numba.uint16), reads(2, numba.uint16), numba.int64, writes(2, numba.uint16))
def _multiply(matrix: _Matrix, vectors: _Matrix, start: int, products: _Matrix) -> None:
    """Four vectors at a time where there are so many, as they can share each load of the matrix."""
    fours = len(vectors) // 4 * 4
    for row in range(matrix.shape[0]):
        for at in range(0, fours, 4):
            a = b = c = d = np.uint16(0)
            for column in range(matrix.shape[1]):
                entry = matrix[row, column]
                a = np.uint16(a + entry * vectors[at, column])
                b = np.uint16(b + entry * vectors[at + 1, column])
                c = np.uint16(c + entry * vectors[at + 2, column])
                d = np.uint16(d + entry * vectors[at + 3, column])
            for offset, total in enumerate((a, b, c, d)):
                products[at + offset, start + row] = total
        for at in range(fours, len(vectors)):
            total = np.uint16(0)
            for column in range(matrix.shape[1]):
                total = np.uint16(total + matrix[row, column] * vectors[at, column])
            products[at, start + row] = total
