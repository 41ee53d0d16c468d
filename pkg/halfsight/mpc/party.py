"""The primitives that protocols are written in.

Both parties make the same calls with arrays of the same shape. Each primitive opens only values
under fresh uniform masks, and is right on every input that meets its stated bound. `costs` has
the rounds and bytes of each.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from halfsight.mpc import comparison
from halfsight.mpc.masks import (
    DoubleBits,
    OneHotMask,
    ShiftMask,
    Shuffle,
    Triple,
    flat_orders,
    lanes,
    word_count,
)
from halfsight.mpc.ring import Bits, Ring, pack, packed_size, require_size, unpack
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

    async def sign(self, x: Ring, bits: int = 64) -> Bits:
        """XOR shares of "x is negative", reading x as a signed integer of this width."""
        return await comparison.sign(self, self.stock, x, bits)

    async def bits_to_ring(self, x: Bits, bits: int = 64) -> Ring:
        """Additive shares of XOR-shared bits."""
        words, ring = await self.stock.take(DoubleBits(bits), word_count(x.size))
        flipped = await self.open_bits(x.ravel() ^ lanes(words)[: x.size])
        lifted: Ring = ring.ravel()[: x.size] * (1 - 2 * flipped.view(np.int8)).astype(np.uint64)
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
        return np.take_along_axis(hot, at, axis=1).reshape(*x.shape, size)

    async def permute(self, columns: Sequence[Ring], widths: Sequence[int]) -> Ring:
        """Shuffle tables, given as columns of shape (tables, rows), into (columns, tables, rows).

        Each table gets a fresh uniform permutation. It composes one of each party's, which the
        other lacks, with one from their coin, which the dealer lacks.
        """
        tables, rows = columns[0].shape
        order, *rest = await self.stock.take(Shuffle(rows, tuple(widths)), tables)
        masks, moved_masks = rest[: len(widths)], rest[len(widths) :]
        own = flat_orders(order)
        coin = flat_orders(np.stack([self.coin.permutation(rows) for _ in range(tables)]))

        async def send(parts: Sequence[Ring]) -> None:
            masked = zip(parts, masks, widths, strict=True)
            await self.peer.send(b"".join(pack(part + mask, bits) for part, mask, bits in masked))

        async def receive() -> list[Ring]:
            data = memoryview(await self.peer.receive())
            ends = np.cumsum([0, *(packed_size(tables * rows, bits) for bits in widths)])
            require_size(data, ends[-1])
            spans = zip(ends, ends[1:], widths, strict=False)
            return [unpack(data[start:end], (tables, rows), bits) for start, end, bits in spans]

        self.rounds += 2
        if self.index == 0:
            await send([(x + y).take(own) for x, y in zip(columns, await receive(), strict=True)])
            shares = [-moved for moved in moved_masks]
        else:
            await send(columns)
            shares = [x.take(own) - m for x, m in zip(await receive(), moved_masks, strict=True)]
        return np.stack([share.take(coin) for share in shares])

    @abstractmethod
    async def hold_rows(self, rows: Ring) -> HeldRows:
        """Make a block of rows, shared modulo 2**16, ready for any number of scans."""

    @abstractmethod
    def release_rows(self, block: HeldRows) -> None:
        """Free a block that no scan will name again."""

    @abstractmethod
    async def scan(self, blocks: Sequence[HeldRows], vectors: Ring) -> Ring:
        """Each held row's product with each vector of bits, as (vectors, rows), modulo 2**16."""

    async def _shift(self, x: Ring, spec: ShiftMask) -> Ring:
        # x's top bit is clear, so x + r wrapped exactly if r's top bit is set and the sum's is not.
        mask, mask_high, mask_top = await self.stock.take(spec, x.size)
        opened = await self.open(x.ravel() + mask, spec.bits)
        shifted: Ring = mask_top * (1 - (opened >> (spec.bits - 1)))
        shifted <<= spec.bits - spec.shift
        shifted -= mask_high
        if self.index == 0:
            shifted += opened >> spec.shift
        return shifted.reshape(x.shape)
