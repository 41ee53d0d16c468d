"""A party's store of correlations, whoever makes them.

Both parties make the same calls in the same order, so their lots match without a word.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from halfsight.mpc.correlation import Arrays, Correlation, outline

MAX_AHEAD_BYTES = 96 << 20
"""The most that is kept on hand or on order ahead of need."""
_LOT_BYTES = 16 << 20  # in memory, where a whole lot is expanded at once
_SMALL_LOT_BYTES = 1 << 16  # a job that keeps running short doubles its orders up to this
_JOBS_AHEAD = 2  # a job's needs vary, and the next job may start before the order is filled
_SMALL_JOBS = 32  # what a job uses little of is ordered for up to this many at once
_JOBS_KEPT = 8  # a kind that so many jobs have not used is thrown away


@dataclass(repr=False, eq=False)
class Lot:
    """Units of one correlation that are made together."""

    spec: Correlation
    count: int
    taken: int = 0
    arrays: Arrays | None = None


class Supply(ABC):
    """Hands out each unit of a correlation once, ordering more as it runs short."""

    _ahead_lot_bytes = _LOT_BYTES

    def __init__(self) -> None:
        self._lots: defaultdict[Correlation, deque[Lot]] = defaultdict(deque)
        self._used: Counter[Correlation] = Counter()
        self._idle_jobs: Counter[Correlation] = Counter()

    async def take(self, spec: Correlation, count: int = 1) -> Arrays:
        """This party's free fields, then its shares of the derived ones, for fresh units."""
        if (short := max(count, 1) - self._on_hand(spec)) > 0:
            small = _SMALL_LOT_BYTES // self._unit_bytes(spec)
            self._order_in_lots(spec, max(short, min(self._used[spec], small)), _LOT_BYTES)
        if not spec.private:
            self._used[spec] += count
        lots = self._lots[spec]
        parts: list[Arrays] = []
        while count or not parts:
            lot = lots[0]
            if lot.arrays is None:
                lot.arrays = await self._fill(lot)
            end = min(lot.count, lot.taken + count)
            parts.append([array[lot.taken : end] for array in lot.arrays])
            count -= end - lot.taken
            lot.taken = end
            if end == lot.count:
                lots.popleft()
        if not lots:
            del self._lots[spec]
        return parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))

    async def reserve(self, specs: Sequence[Correlation]) -> None:
        """Order one unit of each kind that is not on hand, for a job that is likely to come."""
        for spec in specs:
            if not self._on_hand(spec) and self._unit_bytes(spec) <= self._room():
                self._order(spec, 1)
        await self.send_order()

    async def replenish(self) -> None:
        """End a job: order what it used, so that another like it need not wait."""
        self._idle_jobs = Counter(
            {spec: self._idle_jobs[spec] + 1 for spec in self._lots if spec not in self._used}
        )
        for spec, jobs in self._idle_jobs.items():
            if jobs > _JOBS_KEPT and not spec.private:
                del self._lots[spec]
        room = self._room()
        for spec, used in self._used.items():
            short = _JOBS_AHEAD * used - self._on_hand(spec)
            wanted = max(used, short)
            # A lot has a fixed cost, which is nearly all the cost of a small one.
            small = min(_SMALL_LOT_BYTES // outline(spec).expanded_bytes, _SMALL_JOBS * used)
            if small > wanted:
                wanted = small if short > 0 else 0
            if (count := min(wanted, room // self._unit_bytes(spec))) > 0:
                self._order_in_lots(spec, count, self._ahead_lot_bytes)
                room -= count * self._unit_bytes(spec)
        self.forget_use()
        await self.send_order()

    async def send_order(self) -> None:  # noqa: B027  Parties that make their own tell nobody.
        """Tell whoever makes the lots of all that is ordered, without waiting for it."""

    def forget_use(self) -> None:
        """End a job that is unlikely to be repeated, ordering nothing."""
        self._used.clear()

    def wants_work(self) -> bool:
        """Whether `work_ahead` has anything to do."""
        return False

    async def work_ahead(self) -> None:  # noqa: B027  A dealer leaves the parties nothing to do.
        """Make one ordered lot before it is needed. A short job of its own, for idle moments."""

    @abstractmethod
    def _order(self, spec: Correlation, count: int) -> None:
        """Add a lot that is not yet filled."""

    @abstractmethod
    async def _fill(self, lot: Lot) -> Arrays:
        """This party's arrays for a lot."""

    @abstractmethod
    def _unit_bytes(self, spec: Correlation) -> int:
        """The memory that a unit takes while it waits. At least 1."""

    def _order_in_lots(self, spec: Correlation, count: int, lot_bytes: int) -> None:
        most = max(lot_bytes // outline(spec).expanded_bytes, 1)
        for start in range(0, count, most):
            self._order(spec, min(most, count - start))

    def _room(self) -> int:
        return MAX_AHEAD_BYTES - sum(self._unit_bytes(s) * self._on_hand(s) for s in self._lots)

    def _on_hand(self, spec: Correlation) -> int:
        return sum([lot.count - lot.taken for lot in self._lots.get(spec, ())])
