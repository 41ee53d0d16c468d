"""A server's workers, each paired with a twin in the other party's cluster.

Both servers call each method in step, within their own session. Any failure ends that session, and
the next begins with `pair`, which replaces lost workers and empties the rest. So a job has either
every worker's result or none.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, Generic, TypeVar

from halfsight.errors import InvalidInputError, NotReadyError, UnavailableError
from halfsight.mpc.party import Party
from halfsight.servers.cluster.config import ClusterSection
from halfsight.servers.cluster.rays import Cluster, connected
from halfsight.servers.cluster.worker import Outcome, Worker
from halfsight.servers.common import metrics
from halfsight.servers.common.node import Node
from halfsight.wire.link import Meter
from halfsight.wire.profile import Role
from halfsight.wire.signed import parse
from halfsight.wire.status import decode_error
from halfsight.wire.v1.cluster_pb2 import Roster

S = TypeVar("S")
T = TypeVar("T")

_START_S = 120  # for a worker to be placed, to import its code and to compile its kernels


class Crew(Generic[S]):
    """Each worker holds one `make(party)`. With no workers, `pair` only checks the other side."""

    def __init__(
        self,
        node: Node[Any],
        settings: ClusterSection,
        make: Callable[[Party], S],
        cluster: Cluster | None,
    ) -> None:
        self._node = node
        self._settings = settings
        self._make = make
        self._cluster = cluster
        self._actors: dict[int, Any] = {}
        self._latest: dict[int, Outcome] = {}
        self._party: Party

    def __len__(self) -> int:
        return self._settings.workers

    async def pair(self, party: Party) -> None:
        """Give every worker a new session and a new object."""
        self._party = party
        mine = Roster(workers=len(self), dealers=self._settings.dealers)
        if self._cluster:
            mine.cluster = self._cluster.id
        self._check(mine, parse(Roster, await party.exchange(mine.SerializeToString())))
        if not self._cluster:
            return
        places = range(len(self))
        await self._all(map(self._revive, places))
        if party.index == 1:
            first = self._settings.first_port
            calls = (self._call(place, "listen", first + place if first else 0) for place in places)
            mine.addresses.extend(await self._all(calls))
            await party.peer.send(mine.SerializeToString())
            await party.peer.receive()
        else:
            twins = parse(Roster, await party.peer.receive()).addresses
            await self._all(self._call(place, "dial", twins[place]) for place in places)
            await party.peer.send(b"")

    async def each(
        self, job: Callable[..., Awaitable[T]], arguments: Mapping[int, Sequence[object]]
    ) -> list[T]:
        """Run a method of the workers' objects, on the workers named, all at once."""
        before = {place: self._latest[place].rounds for place in arguments}
        results = await self._all(self._call(p, "run", job, *own) for p, own in arguments.items())
        self._party.rounds += max(
            (self._latest[p].rounds - r for p, r in before.items()), default=0
        )
        return results

    def _check(self, mine: Roster, theirs: Roster) -> None:
        front, back = self._node.role.job.pair
        if (mine.workers, mine.dealers) != (theirs.workers, theirs.dealers):
            raise NotReadyError(f"{front} and {back} need the same `workers` and `dealers`")
        if mine.cluster and mine.cluster == theirs.cluster:
            raise InvalidInputError(
                f"{front} and {back} are on one Ray cluster, which would hold both shares; "
                "give each its own"
            )

    async def _revive(self, place: int) -> None:
        """Keep a worker that answers, and replace one that does not."""
        assert self._cluster is not None
        if place in self._actors:
            if await self._answers(place, self._node.config.timeouts.silence_s):
                return
            self._cluster.kill(self._actors.pop(place))
        config = self._node.config
        if dealers := self._settings.dealers:
            routes = config.routes | {Role.DEALER: dealers[place % len(dealers)]}
            config = config.model_copy(update={"routes": routes})
        self._latest.pop(place, None)
        actor = self._cluster.start(Worker, self._node.folder, config, self._make)
        try:
            self._actors[place] = actor
            started = await self._answers(place, _START_S)
        except asyncio.CancelledError:
            self._cluster.kill(self._actors.pop(place))
            raise
        if not started:
            raise UnavailableError(
                f"a worker of {self._node.role} did not start; its cluster needs {len(self)} free "
                f"CPUs, with Halfsight and {self._node.folder} on every node"
            )

    async def _answers(self, place: int, seconds: float) -> bool:
        try:
            await asyncio.wait_for(self._call(place, "ping"), seconds)
        except (TimeoutError, UnavailableError):
            return False
        return True

    async def _call(self, place: int, method: str, *arguments: object) -> Any:
        assert self._cluster is not None
        call = self._actors[place].call.remote(method, *arguments)
        outcome: Outcome = await self._cluster.result(call)
        earlier = self._latest[place].meters if place in self._latest else {}
        for peer, meter in outcome.meters.items():
            total, old = metrics.METERS[peer], earlier.get(peer, Meter())
            for name, count in asdict(meter).items():
                setattr(total, name, getattr(total, name) + count - getattr(old, name))
        self._latest[place] = outcome
        if outcome.error:
            raise decode_error(*outcome.error)
        return outcome.value

    @staticmethod
    async def _all(calls: Iterable[Awaitable[T]]) -> list[T]:
        tasks = list(map(asyncio.ensure_future, calls))
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()


@contextmanager
def hire(
    node: Node[Any], settings: ClusterSection, make: Callable[[Party], S]
) -> Iterator[Crew[S]]:
    """A server's crew, for as long as it runs."""
    if not settings.workers:
        yield Crew(node, settings, make, None)
        return
    with connected(settings) as cluster:
        yield Crew(node, settings, make, cluster)
