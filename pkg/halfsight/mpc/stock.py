"""Correlations from the dealer. Only the second party orders: only it needs corrections."""

import json
from collections import deque
from dataclasses import dataclass
from typing import cast

from halfsight.mpc.correlation import Arrays, Correlation, outline
from halfsight.mpc.link import Link
from halfsight.mpc.prg import Prg
from halfsight.mpc.ring import require_size, unpack_all
from halfsight.mpc.supply import Lot, Supply


@dataclass(repr=False, eq=False)
class _DealtLot(Lot):
    number: int = 0
    correction: memoryview | None = None


class Stock(Supply):
    """A party's side of its link to the dealer."""

    def __init__(self, index: int, seed: bytes, dealer: Link) -> None:
        super().__init__()
        self._index = index
        self._seed = seed
        self._dealer = dealer
        self._numbers = 0
        self._unsent: list[tuple[_DealtLot, bytes]] = []
        self._awaited: deque[list[_DealtLot]] = deque()

    def new_mask(self) -> tuple[int, Prg]:
        """A number never used before in this session, and this party's part of that mask."""
        self._numbers += 1
        return self._numbers, mask_stream(self._seed, self._numbers)

    def expect(self, spec: Correlation, count: int = 1, secret: bytes = b"") -> None:
        """Add units to the next order. A `private` kind is ordered only this way.

        Lots of equal `spec` are taken in the order in which they were expected.
        """
        self._lots[spec].append(self._new_lot(spec, count, secret))

    def tell(self, spec: Correlation) -> None:
        """Add to the next order a kind with no fields, which only changes the dealer's desk."""
        self._new_lot(spec, 1, b"")

    async def send_order(self) -> None:
        order, self._unsent = self._unsent, []
        if order and self._index == 1:
            lines = [
                (lot.number, type(lot.spec).__name__, vars(lot.spec), lot.count) for lot, _ in order
            ]
            self._awaited.append([lot for lot, _ in order])
            await self._dealer.send(json.dumps(lines).encode())
        for lot, secret in order:
            if lot.spec.private:
                await self._dealer.send(secret)

    def _order(self, spec: Correlation, count: int) -> None:
        self.expect(spec, count)

    def _unit_bytes(self, spec: Correlation) -> int:
        return outline(spec).correction_bytes

    def _new_lot(self, spec: Correlation, count: int, secret: bytes) -> _DealtLot:
        self._numbers += 1
        lot = _DealtLot(spec, count, number=self._numbers)
        self._unsent.append((lot, secret))
        return lot

    async def _fill(self, lot: Lot) -> Arrays:
        lot = cast(_DealtLot, lot)
        await self.send_order()
        free, derived = lot.spec.expand(self._seed, self._index, lot.number, lot.count)
        if self._index == 1:
            while lot.correction is None:
                await self._receive_delivery()
            forms = [((lot.count, *f.shape), f.bits, f.dtype) for f in outline(lot.spec).derived]
            derived, lot.correction = unpack_all(lot.correction, forms), None
        return free + derived

    async def _receive_delivery(self) -> None:
        lots = self._awaited.popleft()
        sizes = [lot.spec.correction_size(lot.count) for lot in lots]
        delivery = memoryview(await self._dealer.receive())
        require_size(delivery, sum(sizes))
        for lot, size in zip(lots, sizes, strict=True):
            own, delivery = delivery[:size], delivery[size:]
            # A small lot may wait long, and must not keep a large delivery in memory meanwhile.
            lot.correction = own if 4 * size >= sum(sizes) else memoryview(bytes(own))


def mask_stream(seed: bytes, number: int) -> Prg:
    """The part of a long-lived mask that the owner of `seed` holds."""
    return Prg(seed, b"mask %d" % number)
