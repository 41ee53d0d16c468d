"""Gather and scatter on shares modulo 2**32, along the routes of many clients at once.

The work is in *legs*. In a leg one party hands the other its share under a mask. From there they
take turns: each applies its own permutation to the masked whole, adds a fresh mask and hands it
on. Every turn is linear, so the dealer follows the same turns on the masks alone and shares what
they come to. τ is applied between legs, to shares, where the dealer has no need of it.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from halfsight.mpc.correlation import Arrays, Desk, Field
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.narrow import Narrow, OneOff, narrow_field, receive, send
from halfsight.mpc.prg import SEED_BYTES
from halfsight.mpc.routes import ORDER, PICK, SPREAD, Extent, Indexes, permutation

FROM_ROWS, TO_SLOTS, FROM_SLOTS, TO_ROWS = range(4)
GATHER = FROM_ROWS, TO_SLOTS
SCATTER = FROM_SLOTS, TO_ROWS


class _Turns:
    """One party's permutations for all clients, whose arrays lie end to end."""

    def __init__(self, extents: Sequence[Extent], seeds: bytes) -> None:
        self._lines = list(pairwise(_starts([extent.line for extent in extents])))

        @cache
        def order(route: int) -> Indexes:
            own = (seeds[at : at + SEED_BYTES] for at in range(0, len(seeds), SEED_BYTES))
            parts = [permutation(seed, e, route) for seed, e in zip(own, extents, strict=True)]
            return _joined(parts, extents, route)

        self._order = order

    def apply(self, route: int, x: Narrow) -> Narrow:
        return x.take(self._order(route))

    def undo(self, route: int, x: Narrow) -> Narrow:
        return _placed(x, self._order(route), len(x))

    def fill(self, x: Narrow) -> Narrow:
        """From the spread to the order, through prefix sums."""
        x = self.apply(SPREAD, x)
        for start, end in self._lines:
            np.add.accumulate(x[start:end], out=x[start:end])
        return self.apply(ORDER, x)

    def drain(self, x: Narrow) -> Narrow:
        """The transpose of `fill`."""
        x = self.undo(ORDER, x)
        for start, end in self._lines:
            backwards = x[start:end][::-1]
            np.add.accumulate(backwards, out=backwards)
        return self.undo(SPREAD, x)


_Turn = tuple[int, Callable[[_Turns, Narrow], Narrow]]
"""Whose turn it is, and what they do."""

_LEGS: dict[int, Sequence[_Turn]] = {
    FROM_ROWS: [(index, lambda own, x: own.apply(PICK, x)) for index in (0, 1)],
    TO_SLOTS: [
        (1, lambda own, x: own.apply(SPREAD, x)),
        (0, _Turns.fill),
        (1, lambda own, x: own.apply(ORDER, x)),
    ],
    FROM_SLOTS: [
        (1, lambda own, x: own.undo(ORDER, x)),
        (0, _Turns.drain),
        (1, lambda own, x: own.undo(SPREAD, x)),
    ],
    TO_ROWS: [(index, lambda own, x: own.undo(PICK, x)) for index in (1, 0)],
}


@dataclass(frozen=True)
class RouteMasks(OneOff):
    """The masks for one use of each of these legs. Each party's secret is its route seeds."""

    rows: int
    slots: tuple[int, ...]
    legs: tuple[int, ...]

    def extents(self) -> list[Extent]:
        return [Extent(self.rows, slots) for slots in self.slots]

    def free(self, index: int) -> Sequence[Field]:
        """A party masks what it hands over before each of the other's turns."""
        return [
            field
            for leg, field in zip(self.legs, self.derived(), strict=True)
            for owner, _ in _LEGS[leg]
            if owner != index
        ]

    def derived(self) -> Sequence[Field]:
        rows, lines = (sum(e.domain(route) for e in self.extents()) for route in (PICK, ORDER))
        return [narrow_field(rows if leg in (FROM_ROWS, TO_ROWS) else lines) for leg in self.legs]

    def relate(self, first: Arrays, second: Arrays, desk: Desk) -> Arrays:
        turns = [_Turns(self.extents(), seeds) for seeds in desk.secrets]
        masks = iter(first), iter(second)
        totals = []
        for leg in self.legs:
            total = None
            for owner, turn in _LEGS[leg]:
                mask = next(masks[1 - owner])[0]
                total = turn(turns[owner], mask if total is None else total + mask)
            totals.append(total)
        return totals


class Routing:
    """One party's side of one use of some clients' routes. Opens only masked values.

    A leg of t turns costs t rounds, and t + 1 messages of 4 bytes a place, the dealer's included.
    """

    def __init__(
        self, party: DealtParty, spec: RouteMasks, seeds: bytes, taus: Sequence[bytes]
    ) -> None:
        """Order the masks. The legs must then run in the order of `spec.legs`."""
        party.stock.expect(spec, secret=seeds)
        self._party = party
        self._spec = spec
        self._extents = extents = spec.extents()
        self._turns = _Turns(extents, seeds)
        parts = zip(*map(Extent.split, extents, taus), strict=True)
        self._tau = [_joined(part, extents, route) for route, part in enumerate(parts)]
        self._firsts = _starts([extent.picks for extent in extents])[:-1]
        self._line = sum(extent.line for extent in extents)
        self._masks: Arrays = []
        self._totals: Arrays = []

    async def gather(self, tables: Narrow) -> Narrow:
        """Shares of every slot's value, from shares of a table a client."""
        picked = (await self._run(FROM_ROWS, tables.ravel())).take(self._tau[PICK])
        differences = np.diff(picked, prepend=np.uint32(0))
        differences[self._firsts] = picked[self._firsts]
        line = await self._run(TO_SLOTS, _placed(differences, self._tau[SPREAD], self._line))
        return line.take(self._tau[ORDER])

    async def sum_slots(self, slots: Narrow) -> Narrow:
        """The first half of `gather`'s transpose: for each pick, the sum of its slots."""
        line = await self._run(FROM_SLOTS, _placed(slots, self._tau[ORDER], self._line))
        suffixes = line.take(self._tau[SPREAD])
        following = np.roll(suffixes, -1)
        following[self._firsts - 1] = 0
        return suffixes - following

    async def to_rows(self, picks: Narrow) -> Narrow:
        """The second half: a table a client, with each pick in its row and zero elsewhere."""
        shape = len(self._extents), self._spec.rows
        tables = await self._run(TO_ROWS, _placed(picks, self._tau[PICK], shape[0] * shape[1]))
        return tables.reshape(shape)

    async def _run(self, leg: int, share: Narrow) -> Narrow:
        party = self._party
        if leg == self._spec.legs[0]:
            fields, count = await self._spec.take(party), len(self._spec.legs)
            self._masks, self._totals = fields[:-count], fields[-count:]
        held: Narrow | None = share
        for owner, turn in _LEGS[leg]:
            party.rounds += 1
            if owner == party.index:
                handed = await receive(party, share.shape)
                whole = handed if held is None else handed + held
                held = await asyncio.to_thread(turn, self._turns, whole)
            else:
                await send(party, held + self._masks.pop(0))
                held = None
        total: Narrow = self._totals.pop(0)
        return -total if held is None else held - total


def _starts(lengths: Sequence[int]) -> Indexes:
    return np.cumsum([0, *lengths])


def _joined(parts: Sequence[NDArray[np.integer]], extents: Sequence[Extent], route: int) -> Indexes:
    """Each client's indexes into its own array, as indexes into all the arrays end to end."""
    starts = _starts([extent.domain(route) for extent in extents])
    return np.concatenate([part + start for part, start in zip(parts, starts, strict=False)])


def _placed(values: Narrow, places: Indexes, length: int) -> Narrow:
    spread = np.zeros(length, np.uint32)
    spread[places] = values
    return spread
