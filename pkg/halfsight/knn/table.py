"""From uploaded XOR shares to shares of each row's overlap and union with a query."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from halfsight.errors import InvalidInputError
from halfsight.knn.shape import Shape
from halfsight.mpc.party import SCAN_BITS, HeldRows, Party
from halfsight.mpc.ring import Bits, Ring

BLOCK_ROWS = 256
"""A change to one row costs the preparation of this many."""


@dataclass(frozen=True)
class Block:
    """Neighbouring rows, ready for queries on the session that prepared them."""

    likes: HeldRows
    sizes: Ring = field(repr=False)
    labels: Ring = field(repr=False)
    """Shared modulo 2**16."""

    @classmethod
    async def prepare(cls, party: Party, shape: Shape, shares: Sequence[bytes]) -> Self:
        """Run by both servers, each on its XOR shares of the same rows in enrolment order."""
        bits = _unpacked(shares, shape.row_bytes)[:, : 8 + shape.items]
        lifted = await party.bits_to_ring(bits, SCAN_BITS)
        labels = lifted[:, : shape.label_bits] << np.arange(shape.label_bits, dtype=np.uint64)
        likes = await _never_empty(party, shape, lifted[:, 8:])
        sizes = await party.lift(likes.sum(axis=1), shape.count_bits)
        party.stock.forget_use()
        return cls(await party.hold_rows(likes), sizes, labels.sum(axis=1))

    def release(self, party: Party) -> None:
        """Run by both servers when the block is replaced or dropped."""
        party.release_rows(self.likes)

    def __len__(self) -> int:
        return len(self.sizes)


async def similarities(
    party: Party, shape: Shape, blocks: Sequence[Block], queries: Sequence[bytes], bits: int
) -> tuple[Ring, Ring]:
    """Shares modulo 2**bits of |x ∩ q| and |x ∪ q|, each as (queries, rows).

    The overlap is at most `shape.items`, and the union is from 1 to one more than that.
    """
    uploaded = _unpacked(queries, shape.query_bytes)[:, : shape.items]
    likes = await _never_empty(party, shape, await party.bits_to_ring(uploaded, SCAN_BITS))
    overlaps = await party.scan([block.likes for block in blocks], likes)
    counts = np.hstack([overlaps, likes.sum(axis=1, keepdims=True)])
    counts = await party.lift(counts, shape.count_bits, bits)
    overlaps, query_sizes = counts[:, :-1], counts[:, -1:]
    return overlaps, np.concatenate([block.sizes for block in blocks]) + query_sizes - overlaps


async def _never_empty(party: Party, shape: Shape, likes: Ring) -> Ring:
    """Add the item "likes nothing", which puts two empty profiles at distance 0."""
    empty = await party.one_hot(likes.sum(axis=1), shape.items.bit_length(), 1, SCAN_BITS)
    return np.hstack([likes, empty])


def _unpacked(shares: Sequence[bytes], size: int) -> Bits:
    if any(len(share) != size for share in shares):
        raise InvalidInputError(f"a share for this data set must have {size} bytes")
    packed = np.frombuffer(b"".join(shares), np.uint8).reshape(len(shares), size)
    return np.unpackbits(packed, axis=1, bitorder="little")
