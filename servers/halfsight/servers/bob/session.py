"""Bob's side of a session: he takes each step that Alice names, and checks each request himself.

To save a round he gives no verdict before a batch runs. A request that he refuses runs on a share
of zeros, and his share of its label goes to nobody, so it reveals nothing.
"""

from halfsight.crypto.sealing import seal
from halfsight.errors import HalfsightError, ProtocolError
from halfsight.mpc.party import Party
from halfsight.servers.cluster.crew import Crew
from halfsight.servers.common.back import Back
from halfsight.servers.knn.questions import Asked
from halfsight.servers.knn.shards import Shard, Shards
from halfsight.servers.knn.snapshot import Snapshot
from halfsight.servers.knn.stored import Half
from halfsight.wire import knn
from halfsight.wire.rights import Right
from halfsight.wire.signed import parse
from halfsight.wire.status import encode_error
from halfsight.wire.v1.knn_pb2 import KnnAnswers, KnnStep


class Follower:
    def __init__(self, back: Back, crew: Crew[Shard]) -> None:
        self._crew = crew
        self._back = back

    async def follow(self, party: Party) -> None:
        snapshot = Snapshot(await Shards.begin(party, self._crew), Half.SEED)
        while True:
            step = parse(KnnStep, await party.peer.receive())
            match step.WhichOneof("step"):
                case "refresh":
                    await self._refresh(snapshot, step.refresh.version)
                case "batch":
                    await self._classify(snapshot, step.batch)
                case "rehearsal":
                    table = snapshot.table(step.rehearsal.dataset)
                    await snapshot.rehearse(table, step.rehearsal.k)
                case "work_ahead":
                    await party.stock.work_ahead()
                case _:
                    raise ProtocolError("Alice named a step that this version of Bob lacks")

    async def _refresh(self, snapshot: Snapshot, version: int) -> None:
        self._back.ledger.check(version)
        await self._back.db.read(snapshot.read)
        if snapshot.version != version:
            raise ProtocolError("the ledger moved while Bob was reading it")
        await snapshot.party.peer.send(b"")
        await snapshot.mask()

    async def _classify(self, snapshot: Snapshot, batch: KnnStep.Batch) -> None:
        table = snapshot.table(batch.dataset)
        verdicts: list[Asked | HalfsightError] = []
        queries: list[bytes] = []
        for request in batch.requests:
            try:
                asked = await self._admit(batch, request)
                shares = asked.shares(table, asked.call.part)
                await self._back.spend(asked.call, len(shares))
                queries += shares
                verdicts.append(asked)
            except HalfsightError as error:
                queries += [bytes(table.dataset.shape.query_bytes)] * request.queries
                verdicts.append(error)

        labels = await snapshot.classify(table, queries, batch.k, knn.method_named(batch.method))

        reply = KnnAnswers()
        for request, verdict in zip(batch.requests, verdicts, strict=True):
            own, labels = labels[: request.queries], labels[request.queries :]
            reply.answers.append(_answer(verdict, own))
        await snapshot.party.peer.send(reply.SerializeToString())
        await snapshot.party.stock.replenish()

    async def _admit(self, batch: KnnStep.Batch, request: KnnStep.Batch.Request) -> Asked:
        call = await self._back.authenticate(request.envelope, knn.CLASSIFY, Right.ASK)
        asked = Asked.of(call)
        ran = (batch.dataset, batch.k, batch.method), request.queries
        if ran != (asked.task, asked.question.queries):
            raise ProtocolError("Alice ran another question than the one that was signed")
        if asked.question.consumer:
            await self._back.db.read(asked.check_consumer)
        return asked


def _answer(verdict: Asked | HalfsightError, labels: bytes) -> KnnAnswers.Answer:
    try:
        if isinstance(verdict, HalfsightError):
            raise verdict
        return _sealed(verdict, labels)
    except HalfsightError as error:  # A key that cannot be sealed to fails only its own request.
        kind, message = encode_error(error)
        return KnnAnswers.Answer(error_kind=kind, error_message=message)


def _sealed(asked: Asked, labels: bytes) -> KnnAnswers.Answer:
    answer = KnnAnswers.Answer()
    if asked.question.to_asker:
        answer.for_asker = asked.call.seal(labels)
    if asked.question.consumer:
        context = knn.labels_context(asked.parcel_id, asked.call.target)
        answer.for_consumer = seal(asked.question.consumer_key, context, labels)
    return answer
