"""Alice's side of the session with Bob: she decides what both do next."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from halfsight.errors import HalfsightError
from halfsight.knn import defaults
from halfsight.mpc.party import Party
from halfsight.servers.alice.config import AliceConfig
from halfsight.servers.cluster.crew import Crew
from halfsight.servers.common.front import Front
from halfsight.servers.common.node import Node
from halfsight.servers.knn.questions import Asked
from halfsight.servers.knn.shards import Shard, Shards
from halfsight.servers.knn.snapshot import Snapshot, Table
from halfsight.servers.knn.stored import Half
from halfsight.wire.signed import parse
from halfsight.wire.v1.knn_pb2 import KnnAnswers, KnnStep

log = logging.getLogger(__name__)

# A write's reply waits this long for its blocks, so that the writer's next query does not.
_SETTLE_SECONDS = 1.0
# Work ahead begins after this long with no request.
_QUIET_SECONDS = 0.05
# A request may have to wait for a rehearsal. Past this many rows, that costs more than it saves.
_REHEARSAL_ROWS = 50_000


class Leader:
    def __init__(self, node: Node[AliceConfig], front: Front, crew: Crew[Shard]) -> None:
        self._crew = crew
        self._front = front
        self._has_dealer = node.has_dealer
        self.sessions = node.sessions("knn", on_new=self._begin)
        self._snapshot: Snapshot
        self._changed = asyncio.Event()
        self._settled = asyncio.Event()
        self._settled.set()
        self._used = asyncio.Event()
        self._unrehearsed: Table | None = None
        self._stocked = False
        self._usual_k = defaults.K
        front.ledger.watch(self._on_change)

    async def current(self) -> Snapshot:
        """With the session held: a snapshot that has every acknowledged write."""
        snapshot, ledger = self._snapshot, self._front.ledger
        if snapshot.version != ledger.version:
            async with ledger.hold() as version:
                await self._tell(KnnStep(refresh=KnnStep.Refresh(version=version)))
                await self._front.db.read(snapshot.read)
                await snapshot.party.peer.receive()
            self._unrehearsed = await snapshot.mask()
        self._used.set()
        return snapshot

    async def announce(self, requests: Sequence[Asked]) -> None:
        """With the session held: have Bob check a batch. `classify` must follow."""
        dataset, k, method = requests[0].task
        batch = KnnStep.Batch(dataset=dataset, k=k, method=method)
        for asked in requests:
            batch.requests.add(envelope=asked.call.envelope, queries=asked.question.queries)
        await self._tell(KnnStep(batch=batch))

    async def classify(
        self, table: Table, requests: Sequence[Asked], queries: list[bytes]
    ) -> list[tuple[bytes, KnnAnswers.Answer]]:
        """With the session held: Alice's label shares, and Bob's answer, for each request."""
        party = self._snapshot.party
        _, k, method = requests[0].task
        labels = await self._snapshot.classify(table, queries, k, method)
        await party.stock.replenish()
        answers = parse(KnnAnswers, await party.peer.receive()).answers
        party.rounds += 1  # the batch out, and the answers back
        self._unrehearsed, self._stocked, self._usual_k = None, True, k
        self._used.set()

        results = []
        for asked, answer in zip(requests, answers, strict=True):
            own, labels = labels[: asked.question.queries], labels[asked.question.queries :]
            results.append((own, answer))
        return results

    async def keep_warm(self) -> None:
        """Mask changed blocks as soon as they change, rather than when a query needs them."""
        while True:
            await self._changed.wait()
            self._changed.clear()
            try:
                async with self.sessions.hold():
                    await self.current()
            except HalfsightError as error:  # the next session begins by doing this again
                log.warning("cannot prepare for queries", extra={"cause": str(error)})
            if not self._changed.is_set():
                self._settled.set()

    async def settled(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._settled.wait(), _SETTLE_SECONDS)

    async def work_ahead(self) -> None:
        """Stock up in quiet moments, in short steps that give way to any request."""
        while True:
            await self._used.wait()
            self._used.clear()
            await asyncio.sleep(_QUIET_SECONDS)
            with suppress(HalfsightError):  # a lost session is reported as it is remade
                while not self._used.is_set() and await self._step_ahead():
                    pass

    async def _step_ahead(self) -> bool:
        async with self.sessions.hold() as party:
            if self._used.is_set():
                return False
            table, self._unrehearsed = self._unrehearsed, None
            # Without a dealer a rehearsal is slow, and worth it only to start an empty stock.
            if table and len(table) <= _REHEARSAL_ROWS and (self._has_dealer or not self._stocked):
                k = min(self._usual_k, len(table))
                rehearsal = KnnStep.Rehearsal(dataset=table.dataset.name, k=k)
                await self._tell(KnnStep(rehearsal=rehearsal))
                await self._snapshot.rehearse(table, k)
                self._stocked = True
            elif party.stock.wants_work():
                await self._tell(KnnStep(work_ahead=KnnStep.WorkAhead()))
                await party.stock.work_ahead()
            else:
                return False
        return True

    async def _tell(self, step: KnnStep) -> None:
        await self._snapshot.party.peer.send(step.SerializeToString())

    async def _begin(self, party: Party) -> None:
        self._snapshot = Snapshot(await Shards.begin(party, self._crew), Half.SHARE)
        self._stocked = False
        await self._front.ledger.sync()
        await self.current()

    def _on_change(self) -> None:
        self._settled.clear()
        self._changed.set()
