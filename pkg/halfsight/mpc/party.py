"""The primitives that protocols are written in.

Both parties make the same calls with arrays of the same shape. Each primitive opens only values
under fresh uniform masks, and is right on every input that meets its stated bound. `costs` has
the rounds and bytes of each.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from halfsight.mpc import comparison, cross, shuffle
from halfsight.mpc.correlation import Correlation
from halfsight.mpc.masks import DoubleBits, OneHotMask, ShiftMask, Triple, lanes, word_count
from halfsight.mpc.ring import Bits, Ring, kernel, reads, writes
from halfsight.mpc.session import Session
from halfsight.mpc.supply import Supply

SCAN_BITS = 16


@dataclass(frozen=True)
class HeldRows:
    """One block of a matrix, in the form in which its back end scans it."""

    matrix: NDArray[np.uint16] = field(repr=False)
    number: int = 0


class Party(Session, ABC):
    """One of the two servers, for as long as its links last."""

    stock: Supply

    async def product(self, x: Ring, y: Ring, bits: int = 64) -> Ring:
        """Shares of x·y, element by element, with broadcasting."""
        shape = np.broadcast_shapes(x.shape, y.shape)
        masked = np.empty((2, *shape), np.uint64)
        a, b, ab = (v.reshape(shape) for v in await self.stock.take(Triple(bits), masked.size // 2))
        np.subtract(x, a, out=masked[0])
        np.subtract(y, b, out=masked[1])
        d, e = await self.open(masked, bits)
        d *= y
        e *= a
        d += e
        d += ab
        product: Ring = d
        return product

    async def cross(self, x: Ring, y: Ring, bits: int) -> Ring:
        """Shares of x[i, 0]·y[i, j] - y[i, 0]·x[i, j] for each j from 1. Needs bits <= 32."""
        return await cross.cross(self, self.stock, x, y, bits)

    async def sign(self, x: Ring, bits: int = 64) -> Bits:
        """XOR shares of "x is negative", reading x as a signed integer of this width."""
        return await comparison.sign(self, self.stock, x, bits)

    async def bits_to_ring(self, x: Bits, bits: int = 64, dtype: DTypeLike = np.uint64) -> Ring:
        """Additive shares of XOR-shared bits, in any type that is wide enough."""
        words, ring = await self.stock.take(DoubleBits(bits), word_count(x.size))
        flipped = await self.open_bits(x.ravel() ^ lanes(words)[: x.size])
        lifted: Ring = (1 - 2 * flipped.view(np.int8)).astype(dtype)
        lifted *= ring.ravel()[: x.size]
        if self.index == 0:
            lifted += flipped
        return lifted.reshape(x.shape)

    async def lift(self, x: Ring, bits: int, to: int = 64) -> Ring:
        """Shares modulo 2**to of values shared modulo 2**bits. Needs 0 <= x < 2**(bits - 1)."""
        return await self._shift(x, ShiftMask(bits, 0, to))

    async def truncate(self, x: Ring, shift: int, bits: int = 64, to: int = 64) -> Ring:
        """Shares modulo 2**to of x / 2**shift, rounded down or up at random without bias.

        Needs -2**(bits - 2) <= x < 2**(bits - 2) and shift <= bits - 2.
        """
        offset = 1 << (bits - 2)
        shifted = await self._shift(x + self.public(offset), ShiftMask(bits, shift, to))
        return shifted - self.public(offset >> shift)

    async def one_hot(self, x: Ring, bits: int, size: int, to: int = 64) -> Ring:
        """Shares modulo 2**to of "x = v modulo 2**bits", on a new last axis, for v below `size`."""
        mask, hot = await self.stock.take(OneHotMask(bits, to), x.size)
        opened = await self.open(x.ravel() + mask, bits)
        at = (opened.view(np.int64)[:, None] - np.arange(size)) & ((1 << bits) - 1)
        chosen: Ring = hot[np.arange(x.size)[:, None], at]
        return chosen.reshape(*x.shape, size)

    async def permute(self, columns: Sequence[Ring], widths: Sequence[int]) -> Ring:
        """Shuffle tables, given as columns of shape (tables, rows), into (columns, tables, rows).

        Each table gets a fresh uniform permutation. It composes one of each party's, which the
        other lacks, with one from their coin, which the dealer lacks.
        """
        return await shuffle.permute(self, self.stock, columns, tuple(widths))

    @abstractmethod
    async def hold_rows(self, rows: Ring) -> HeldRows:
        """Make a block of rows, shared modulo 2**16, ready for any number of scans."""

    @abstractmethod
    def release_rows(self, block: HeldRows) -> None:
        """Free a block that no scan will name again."""

    @abstractmethod
    async def scan(self, blocks: Sequence[HeldRows], vectors: Ring) -> Ring:
        """Each held row's product with each vector of bits, as (vectors, rows), modulo 2**16."""

    @abstractmethod
    def scan_needs(self, blocks: Sequence[HeldRows]) -> Sequence[Correlation]:
        """What a scan of just these blocks takes from the stock for each vector."""

    async def _shift(self, x: Ring, spec: ShiftMask) -> Ring:
        mask, mask_high, mask_top = await self.stock.take(spec, x.size)
        opened = await self.open((x + mask.reshape(x.shape)).ravel(), spec.bits)
        _unmask(mask_high, mask_top, spec.bits, spec.shift, self.index == 0, opened)
        return opened.reshape(x.shape)


@kernel(reads(1), reads(1), numba.uint64, numba.uint64, numba.boolean, writes(1))
def _unmask(high: Ring, top: Ring, bits: Any, shift: Any, first: bool, values: Ring) -> None:
    """Turn each opened x + r into a share of x >> shift.

    x's top bit is clear, so the sum wrapped exactly if r's top bit is set and its own is not.
    """
    for at in range(len(values)):
        # Doubling after the shift keeps it under 64 places.
        carry = (top[at] << (bits - shift - np.uint64(1))) * np.uint64(2)
        wrapped = np.uint64(0) if values[at] >> (bits - np.uint64(1)) else carry
        values[at] = (values[at] >> shift if first else np.uint64(0)) + wrapped - high[at]
