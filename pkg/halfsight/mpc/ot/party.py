"""A party with no dealer."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from halfsight.mpc.correlation import Arrays, Correlation, outline
from halfsight.mpc.link import Link
from halfsight.mpc.ot import recipes
from halfsight.mpc.ot.extension import Transfers
from halfsight.mpc.party import SCAN_BITS, HeldRows, Party
from halfsight.mpc.ring import Ring
from halfsight.mpc.session import toss_coin
from halfsight.mpc.supply import Lot, Supply

_SCAN_CELLS = 1 << 21  # of the matrix under one set of transfers


class Workshop(Supply):
    """Makes each lot with the other party: when it is first needed, or sooner if both are idle."""

    _ahead_lot_bytes = 1 << 17  # small, because a query that arrives must wait for the lot in hand

    def __init__(self, transfers: Transfers) -> None:
        super().__init__()
        self._transfers = transfers

    async def take(self, spec: Correlation, count: int = 1) -> Arrays:
        made = (lot for lot in self._lots[spec] if lot.arrays is not None)
        if sum(lot.count - lot.taken for lot in made) < count:
            # One large lot takes fewer rounds than the small ones planned for idle moments.
            self._cancel(spec)
        return await super().take(spec, count)

    async def reserve(self, specs: Sequence[Correlation]) -> None:
        """Work on other sizes of these kinds would come first, and is probably of no use now."""
        kinds = set(map(type, specs))
        for spec in self._lots:
            if type(spec) in kinds:
                self._cancel(spec)
        await super().reserve(specs)

    def wants_work(self) -> bool:
        return next(self._unmade(), None) is not None

    async def work_ahead(self) -> None:
        if lot := next(self._unmade(), None):
            lot.arrays = await self._fill(lot)

    def _order(self, spec: Correlation, count: int) -> None:
        self._lots[spec].append(Lot(spec, count))

    def _unit_bytes(self, spec: Correlation) -> int:
        return outline(spec).expanded_bytes

    async def _fill(self, lot: Lot) -> Arrays:
        return await recipes.make(lot.spec, self._transfers, lot.count)

    def _cancel(self, spec: Correlation) -> None:
        self._lots[spec] = deque(lot for lot in self._lots[spec] if lot.arrays is not None)

    def _unmade(self) -> Iterator[Lot]:
        return (lot for lots in self._lots.values() for lot in lots if lot.arrays is None)


class OtParty(Party):
    """One of two servers that have nobody else."""

    _transfers: Transfers

    @classmethod
    async def join(cls, index: int, peer: Link) -> Self:
        """Start a session on a new link."""
        party = cls(index, peer, await toss_coin(index, peer))
        party._transfers = await Transfers.start(party)
        party.stock = Workshop(party._transfers)
        return party

    async def hold_rows(self, rows: Ring) -> HeldRows:
        return HeldRows(rows.astype(np.uint16))

    def release_rows(self, block: HeldRows) -> None:
        """Nobody else holds anything of a block."""

    def scan_needs(self, blocks: Sequence[HeldRows]) -> Sequence[Correlation]:
        return ()

    async def scan(self, blocks: Sequence[HeldRows], vectors: Ring) -> Ring:
        """One transfer each way for each bit of a vector, with a column as its message."""
        # The low bit of an additive share of a bit is an XOR share of it.
        bits = (vectors & 1).astype(np.uint8)
        step = max(_SCAN_CELLS // max(block.matrix.size for block in blocks), 1)
        products = []
        for start in range(0, len(blocks), step):
            rows = np.concatenate([block.matrix for block in blocks[start : start + step]])
            sums = [
                (await recipes.times_bit(self._transfers, vector, rows, SCAN_BITS)).sum(axis=1)
                for vector in bits
            ]
            products.append(np.stack(sums))
        return np.hstack(products)
