"""Alice's side of the session with Bob: she decides what both do next."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from halfsight.errors import HalfsightError
from halfsight.mpc.party import Party
from halfsight.servers.alice.config import AliceConfig
from halfsight.servers.common.front import Front
from halfsight.servers.common.node import Node
from halfsight.servers.knn.questions import Asked
from halfsight.servers.knn.snapshot import Snapshot, Table
from halfsight.servers.knn.stored import Half
from halfsight.wire.signed import parse
from halfsight.wire.v1.knn_pb2 import KnnAnswers, KnnStep

log = logging.getLogger(__name__)

# A write's reply waits this long for its blocks, so that the writer's next query does not.
_SETTLE_SECONDS = 1.0


class Leader:
    def __init__(self, node: Node[AliceConfig], front: Front) -> None:
        self._front = front
        self.sessions = node.sessions("knn", on_new=self._begin)
        self._snapshot: Snapshot
        self._changed = asyncio.Event()
        self._settled = asyncio.Event()
        self._settled.set()
        front.ledger.watch(self._on_change)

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

    async def current(self) -> Snapshot:
        """With the session held: a snapshot that has every acknowledged write."""
        snapshot, ledger = self._snapshot, self._front.ledger
        if snapshot.version != ledger.version:
            peer = snapshot.party.peer
            async with ledger.hold() as version:
                await peer.send(
                    KnnStep(refresh=KnnStep.Refresh(version=version)).SerializeToString()
                )
                await self._front.db.read(snapshot.read)
                await peer.receive()
            await snapshot.mask()
        return snapshot

    async def classify(
        self, table: Table, requests: Sequence[Asked], queries: list[bytes]
    ) -> list[tuple[bytes, KnnAnswers.Answer]]:
        """With the session held: Alice's label shares, and Bob's answer, for each request."""
        party = self._snapshot.party
        dataset, k, method = requests[0].task
        batch = KnnStep.Batch(dataset=dataset, k=k, method=method)
        for asked in requests:
            batch.requests.add(envelope=asked.call.envelope, queries=asked.question.queries)
        await party.peer.send(KnnStep(batch=batch).SerializeToString())
        labels = await self._snapshot.classify(table, queries, k, method)
        answers = parse(KnnAnswers, await party.peer.receive()).answers
        party.rounds += 1  # the batch out, and the answers back

        results = []
        for request, answer in zip(batch.requests, answers, strict=True):
            own, labels = labels[: request.queries], labels[request.queries :]
            results.append((own, answer))
        return results

    async def _begin(self, party: Party) -> None:
        self._snapshot = Snapshot(party, Half.SHARE)
        await self._front.ledger.sync()
        await self.current()

    def _on_change(self) -> None:
        self._settled.clear()
        self._changed.set()
