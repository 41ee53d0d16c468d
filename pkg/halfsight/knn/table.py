"""From uploaded XOR shares to shares of each row's overlap and union with a query.

Rows and queries gain a last item, "likes nothing", which puts two empty profiles at distance 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain

import numpy as np

from halfsight.errors import InvalidInputError
from halfsight.knn.shape import Shape
from halfsight.mpc.party import SCAN_BITS, HeldRows, Party
from halfsight.mpc.ring import Bits, Ring

BLOCK_ROWS = 256
"""A change to one row costs the preparation of this many."""
_CELLS_TOGETHER = 1 << 21  # rows × items that are prepared in the same rounds


@dataclass(frozen=True)
class Block:
    """Neighbouring rows, ready for queries on the session that prepared them."""

    likes: HeldRows
    sizes: Ring = field(repr=False)
    labels: Ring = field(repr=False)
    """Shared modulo 2**16."""

    def release(self, party: Party) -> None:
        """Run by both servers when the block is replaced or dropped."""
        party.release_rows(self.likes)

    def __len__(self) -> int:
        return len(self.sizes)


async def prepare(party: Party, shape: Shape, runs: Sequence[Sequence[bytes]]) -> list[Block]:
    """A block for each run of rows. Both servers give their XOR shares of the same rows."""
    step = max(_CELLS_TOGETHER // (BLOCK_ROWS * shape.items), 1)
    blocks = []
    for start in range(0, len(runs), step):
        blocks += await _prepare(party, shape, runs[start : start + step])
        party.stock.forget_use()
    return blocks


async def _prepare(party: Party, shape: Shape, runs: Sequence[Sequence[bytes]]) -> list[Block]:
    bits = _unpacked(list(chain.from_iterable(runs)), shape.row_bytes)[:, : 8 + shape.items]
    lifted = await party.bits_to_ring(bits, SCAN_BITS, np.uint16)
    labels = lifted[:, : shape.label_bits] << np.arange(shape.label_bits, dtype=np.uint64)
    liked = lifted[:, 8:].sum(axis=1, dtype=np.uint16).astype(np.uint64)
    # A query's test takes one round, but a table as large as a row.
    empty = await party.bits_to_ring(
        await party.sign(liked - party.public(1), shape.count_bits), SCAN_BITS, np.uint16
    )
    sizes = await party.lift(liked + empty, shape.count_bits)
    columns = np.column_stack([lifted[:, 8:], empty]), sizes, labels.sum(axis=1)
    ends = list(accumulate(map(len, runs)))[:-1]
    parts = zip(*(np.split(column, ends) for column in columns), strict=True)
    # Copies, so that one block does not keep its neighbours' arrays in memory.
    return [Block(await party.hold_rows(x), size.copy(), label.copy()) for x, size, label in parts]


async def similarities(
    party: Party, shape: Shape, blocks: Sequence[Block], queries: Sequence[bytes], bits: int
) -> tuple[Ring, Ring]:
    """Shares modulo 2**bits of |x ∩ q| and |x ∪ q|, each as (queries, rows).

    The overlap is at most `shape.items`, and the union is from 1 to one more than that.
    """
    uploaded = _unpacked(queries, shape.query_bytes)[:, : shape.items]
    likes = await party.bits_to_ring(uploaded, SCAN_BITS)
    empty = await party.one_hot(likes.sum(axis=1), shape.items.bit_length(), 1, SCAN_BITS)
    likes = np.hstack([likes, empty])
    overlaps = await party.scan([block.likes for block in blocks], likes)
    counts = np.hstack([overlaps, likes.sum(axis=1, keepdims=True)])
    counts = await party.lift(counts, shape.count_bits, bits)
    overlaps, query_sizes = counts[:, :-1], counts[:, -1:]
    return overlaps, np.concatenate([block.sizes for block in blocks]) + query_sizes - overlaps


def _unpacked(shares: Sequence[bytes], size: int) -> Bits:
    if any(len(share) != size for share in shares):
        raise InvalidInputError(f"a share for this data set must have {size} bytes")
    packed = np.frombuffer(b"".join(shares), np.uint8).reshape(len(shares), size)
    return np.unpackbits(packed, axis=1, bitorder="little")
