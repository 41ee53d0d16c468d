"""A party's supply of correlations from the dealer.

Both parties make the same calls in the same order, so they number their lots alike without
talking. Only the second party places orders, because only it needs corrections.
"""

import json
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

import numpy as np

from halfsight.mpc.correlation import Arrays, Correlation
from halfsight.mpc.link import Link
from halfsight.mpc.prg import Prg
from halfsight.mpc.ring import require_size, unpack

MAX_AHEAD_BYTES = 96 << 20
"""The most correction bytes that `replenish` keeps on hand or on their way."""
_SMALL_LOT_BYTES = 1 << 16  # a job that keeps running short doubles its orders up to this
_JOBS_AHEAD = 2  # a job's needs vary, and the next job may start before the order is filled
_JOBS_KEPT = 8  # a kind that so many jobs have not used is thrown away


@dataclass(repr=False)
class _Lot:
    number: int
    spec: Correlation
    count: int
    taken: int = 0
    correction: memoryview | None = None
    arrays: Arrays | None = None


class Stock:
    """Hands out each unit of a correlation once, ordering more as it runs short."""

    def __init__(self, index: int, seed: bytes, dealer: Link) -> None:
        self._index = index
        self._seed = seed
        self._dealer = dealer
        self._numbers = 0
        self._lots: defaultdict[Correlation, deque[_Lot]] = defaultdict(deque)
        self._unsent: list[tuple[_Lot, bytes]] = []
        self._awaited: deque[list[_Lot]] = deque()
        self._used: Counter[Correlation] = Counter()
        self._idle_jobs: Counter[Correlation] = Counter()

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

    async def take(self, spec: Correlation, count: int = 1) -> Arrays:
        """This party's free fields, then its shares of the derived ones, for fresh units."""
        if (short := count - self._on_hand(spec)) > 0 or count == 0:
            small = _SMALL_LOT_BYTES // max(spec.correction_size(1), 1)
            self.expect(spec, max(short, min(self._used[spec], small), 1))
        await self.send_order()
        if not spec.private:
            self._used[spec] += count
        lots = self._lots[spec]
        parts: list[Arrays] = []
        while count or not parts:
            lot = lots[0]
            end = min(lot.count, lot.taken + count)
            parts.append([array[lot.taken : end] for array in await self._expanded(lot)])
            count -= end - lot.taken
            lot.taken = end
            if end == lot.count:
                lots.popleft()
        if not lots:
            del self._lots[spec]
        return parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))

    async def replenish(self) -> None:
        """End a job: order what it used, so that another like it need not wait for the dealer."""
        self._idle_jobs = Counter(
            {spec: self._idle_jobs[spec] + 1 for spec in self._lots if spec not in self._used}
        )
        for spec, jobs in self._idle_jobs.items():
            if jobs > _JOBS_KEPT and not spec.private:
                del self._lots[spec]
        room = MAX_AHEAD_BYTES - sum(s.correction_size(self._on_hand(s)) for s in self._lots)
        for spec, used in self._used.items():
            wanted = max(used, _JOBS_AHEAD * used - self._on_hand(spec))
            if count := min(wanted, max(room, 0) // max(spec.correction_size(1), 1)):
                self.expect(spec, count)
                room -= spec.correction_size(count)
        self._used.clear()
        await self.send_order()

    def forget_use(self) -> None:
        """End a job that is unlikely to be repeated, ordering nothing."""
        self._used.clear()

    async def send_order(self) -> None:
        """Tell the dealer of all that is expected, without waiting for it."""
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

    def _new_lot(self, spec: Correlation, count: int, secret: bytes) -> _Lot:
        self._numbers += 1
        lot = _Lot(self._numbers, spec, count)
        self._unsent.append((lot, secret))
        return lot

    def _on_hand(self, spec: Correlation) -> int:
        return sum(lot.count - lot.taken for lot in self._lots.get(spec, ()))

    async def _expanded(self, lot: _Lot) -> Arrays:
        if lot.arrays is None:
            free, derived = lot.spec.expand(self._seed, self._index, lot.number, lot.count)
            if self._index == 1:
                while lot.correction is None:
                    await self._receive_delivery()
                for field in lot.spec.derived():
                    size = field.packed_size(lot.count)
                    data, lot.correction = lot.correction[:size], lot.correction[size:]
                    derived.append(unpack(data, (lot.count, *field.shape), field.bits))
            lot.arrays, lot.correction = free + derived, None
        return lot.arrays

    async def _receive_delivery(self) -> None:
        lots = self._awaited.popleft()
        sizes = [lot.spec.correction_size(lot.count) for lot in lots]
        delivery = memoryview(await self._dealer.receive())
        require_size(delivery, sum(sizes))
        for lot, size in zip(lots, sizes, strict=True):
            lot.correction, delivery = delivery[:size], delivery[size:]


def mask_stream(seed: bytes, number: int) -> Prg:
    """The part of a long-lived mask that the owner of `seed` holds."""
    return Prg(seed, b"mask %d" % number)
