"""Products of a long-lived shared matrix with fresh shared vectors, modulo 2**16.

The matrix X is opened once, a block of rows at a time, as D = X - A. A vector q is opened as
e = q - r with a fresh r, and party i's share of X·q is D·q_i + A_i·e + (A·r)_i. A mask A covers
one block's contents for one session and is never used for other contents: that would open the
difference of the two.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

import numba
import numpy as np
from numpy.typing import NDArray

from halfsight.mpc.correlation import Arrays, Correlation, Desk, Field
from halfsight.mpc.ring import Ring, kernel, reads, writes
from halfsight.mpc.session import Session
from halfsight.mpc.stock import Stock, mask_stream

SCAN_BITS = 16
_INLINE_PRODUCTS = 1 << 26  # a few milliseconds; more would hold up the event loop

_Matrix = NDArray[np.uint16]


@dataclass(frozen=True)
class MaskedRows:
    """One block of the matrix, as one party holds it: D and A_i side by side."""

    number: int
    matrix: _Matrix = field(repr=False)


@dataclass(frozen=True)
class ScanMask(Correlation):
    """A mask r for one vector, with shares of A·r over blocks given as (number, rows)."""

    blocks: tuple[tuple[int, int], ...]
    columns: int

    def free(self, index: int) -> Sequence[Field]:
        return (Field(SCAN_BITS, (self.columns,)),)

    def derived(self) -> Sequence[Field]:
        return (Field(SCAN_BITS, (sum(rows for _, rows in self.blocks),)),)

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


async def mask_rows(party: Session, stock: Stock, rows: Ring) -> MaskedRows:
    """Open a block of shared rows under a new mask."""
    number, stream = stock.new_mask()
    mask = stream.array(rows.shape, np.uint16)
    opened = await party.open(rows - mask, SCAN_BITS)
    return MaskedRows(number, np.hstack([opened.astype(np.uint16), mask]))


async def scan(party: Session, stock: Stock, blocks: Sequence[MaskedRows], vectors: Ring) -> Ring:
    """Shares of every row's product with each vector, as (vectors, rows)."""
    matrices = [block.matrix for block in blocks]
    spec = ScanMask(tuple((b.number, len(b.matrix)) for b in blocks), vectors.shape[1])
    mask, masked_product = await stock.take(spec, len(vectors))
    both = np.hstack([vectors, await party.open(vectors - mask, SCAN_BITS)])
    if both.size * masked_product.shape[1] < _INLINE_PRODUCTS:
        products = _apply(matrices, both)
    else:
        products = await asyncio.to_thread(_apply, matrices, both)
    total: Ring = masked_product + products
    return total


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
    for row in range(matrix.shape[0]):
        for vector in range(vectors.shape[0]):
            total = np.uint16(0)
            for column in range(matrix.shape[1]):
                total = np.uint16(total + matrix[row, column] * vectors[vector, column])
            products[vector, start + row] = total
