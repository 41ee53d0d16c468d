"""Routes: how a client that knows which row each slot reads lets two servers read it blindly.

To copy a shared table into the slots:

1. *pick* the distinct rows, followed by unused rows up to the public number min(slots, rows);
2. *spread* the differences of neighbouring picks along a line of zeros, leaving after each
   difference one place for every slot that reads that row;
3. take prefix sums, which fills those places with the row's value;
4. *order* those places as the slots are ordered.

An empty slot has a place before the first difference, so it reads zero. Each of the three routes
composes a permutation from each server's seed with a table τ that the client computes. τ is
uniform to anyone who lacks either seed. The dealer has both seeds, so it must never see τ.

Whatever τ holds, if no entry repeats, the transposed steps add each slot to a row at most once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from halfsight.errors import InvalidInputError
from halfsight.mpc.prg import Prg

EMPTY = -1
"""What a slot reads in place of a row, to get zero."""
TAU_TYPE = np.dtype("<u2")
PICK, SPREAD, ORDER = range(3)

Indexes = NDArray[np.int64]


class Extent(NamedTuple):
    """The public size of one client's routes. `rows` and `line` are at most 2**16."""

    rows: int
    slots: int

    @property
    def picks(self) -> int:
        return min(self.slots, self.rows)

    @property
    def line(self) -> int:
        return self.picks + self.slots

    def domain(self, route: int) -> int:
        """How many places the route's permutations move."""
        return self.rows if route == PICK else self.line

    def split(self, tau: bytes) -> list[NDArray[np.uint16]]:
        """The three routes' parts of τ."""
        return np.split(np.frombuffer(tau, TAU_TYPE), (self.picks, 2 * self.picks))

    @property
    def tau_bytes(self) -> int:
        return (self.picks + self.line) * TAU_TYPE.itemsize


def permutation(seed: bytes, extent: Extent, route: int) -> Indexes:
    """One server's part of one route. Each route takes its own stream of the seed."""
    return Prg(seed, b"route %d" % route).permutation(extent.domain(route))


def plan(reads: Indexes, rows: int, seeds: tuple[bytes, bytes]) -> tuple[bytes, NDArray[np.bool_]]:
    """τ for slots that read these rows, and which picks are read. Run by the client.

    The seeds, the first server's first, must be fresh.
    """
    extent = Extent(rows, len(reads))
    by_row = np.argsort(reads, kind="stable")
    used = np.unique(reads[reads != EMPTY])
    picks = np.concatenate([used, np.setdiff1d(np.arange(rows), used, True)])[: extent.picks]
    slots_before = np.full(extent.picks, extent.slots)
    slots_before[: len(used)] = reads[by_row].searchsorted(used)
    difference_places = slots_before + np.arange(extent.picks)
    slot_places = np.empty_like(reads)
    slot_places[by_row] = np.arange(extent.slots) + used.searchsorted(reads[by_row], "right")

    def both(route: int, outer: int) -> Indexes:
        first, second = (permutation(seeds[i], extent, route) for i in (outer, 1 - outer))
        return first[second]

    tau = [
        _inverse(both(PICK, 0))[picks],
        both(SPREAD, 1)[difference_places],
        _inverse(both(ORDER, 0))[slot_places],
    ]
    return np.concatenate(tau).astype(TAU_TYPE).tobytes(), np.arange(extent.picks) < len(used)


def check(tau: bytes, extent: Extent) -> None:
    """Refuse a τ of the wrong size, or one with a repeated or out-of-range entry."""
    if len(tau) != extent.tau_bytes:
        raise InvalidInputError(f"the routes take {len(tau)} bytes, not {extent.tau_bytes}")
    for route, entries in enumerate(extent.split(tau)):
        counts = np.bincount(entries)
        if len(counts) > extent.domain(route) or counts.max() > 1:
            raise InvalidInputError("a route has a repeated or out-of-range entry")


def _inverse(order: Indexes) -> Indexes:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse
