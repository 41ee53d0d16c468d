"""The calls that users make to Alice."""

from collections.abc import AsyncIterator

import sqlalchemy as sa

from halfsight.errors import DeniedError
from halfsight.servers.alice.batches import Batches
from halfsight.servers.alice.config import AliceSection
from halfsight.servers.alice.mailbox import Mailbox
from halfsight.servers.alice.session import Leader
from halfsight.servers.alice.uploads import Uploads
from halfsight.servers.common.call import Call
from halfsight.servers.common.front import Front
from halfsight.servers.common.ledger import records
from halfsight.servers.knn.questions import Asked
from halfsight.servers.knn.stored import DATASET, Dataset, Half, dataset_record, row_count
from halfsight.servers.knn.writes import Writes
from halfsight.wire import knn
from halfsight.wire.rights import Right
from halfsight.wire.signed import parse
from halfsight.wire.v1 import knn_pb2 as pb
from halfsight.wire.v1.access_pb2 import Done, SignedRequest

_READERS = Right.ENROL | Right.BULK | Right.ASK | Right.ADMIN


class KnnServicer:
    def __init__(
        self, front: Front, leader: Leader, batches: Batches, mailbox: Mailbox, limits: AliceSection
    ) -> None:
        self._front = front
        self._leader = leader
        self._batches = batches
        self._mailbox = mailbox
        self._uploads = Uploads(front, limits.max_upload_bytes)
        self._plans = Writes(Half.SHARE, limits).plans()

    async def CreateDataset(self, request: SignedRequest, context: object) -> Done:
        return await self._write([await self._front.authenticate(request, knn.CREATE)])

    async def AddItems(self, request: SignedRequest, context: object) -> Done:
        return await self._write([await self._front.authenticate(request, knn.ADD_ITEMS)])

    async def DeleteDataset(self, request: SignedRequest, context: object) -> Done:
        return await self._write([await self._front.authenticate(request, knn.DELETE)])

    async def Enroll(self, requests: AsyncIterator[SignedRequest], context: object) -> Done:
        return await self._write(await self._uploads.gather(requests, knn.ENROLL))

    async def Update(self, requests: AsyncIterator[SignedRequest], context: object) -> Done:
        return await self._write(await self._uploads.gather(requests, knn.UPDATE))

    async def Withdraw(self, requests: AsyncIterator[SignedRequest], context: object) -> Done:
        return await self._write(await self._uploads.gather(requests, knn.WITHDRAW))

    async def ListDatasets(self, request: SignedRequest, context: object) -> pb.DatasetList:
        await self._reader(request, knn.LIST)
        return await self._front.db.read(_list)

    async def DescribeDataset(
        self, request: SignedRequest, context: object
    ) -> pb.DatasetDescription:
        name = (await self._reader(request, knn.DESCRIBE)).target
        return await self._front.db.read(
            lambda conn: pb.DatasetDescription(
                definition=dataset_record(conn, name).public, rows=row_count(conn, name)
            )
        )

    async def Classify(self, request: SignedRequest, context: object) -> pb.LabelShares:
        call = await self._front.authenticate(request, knn.CLASSIFY, Right.ASK)
        asked, part = Asked.of(call), parse(pb.QueryShares, call.part)
        if asked.question.consumer:
            await self._mailbox.admit(asked, part.references)
        outcome = await self._batches.submit(asked, part.shares)
        if asked.question.consumer:
            await self._mailbox.post(asked, outcome, part.references)
        if not asked.question.to_asker:
            return pb.LabelShares()
        return pb.LabelShares(front=outcome.front, back=outcome.back.for_asker)

    async def Collect(self, request: SignedRequest, context: object) -> pb.ParcelList:
        call = await self._front.authenticate(request, knn.COLLECT, Right.CONSUMER)
        return await self._mailbox.collect(call.account.id, parse(pb.CollectLabels, call.part))

    async def _write(self, calls: list[Call]) -> Done:
        await self._front.ledger.write(calls, self._plans[calls[0].purpose])
        await self._leader.settled()
        return Done()

    async def _reader(self, request: SignedRequest, purpose: str) -> Call:
        call = await self._front.authenticate(request, purpose)
        if not call.account.rights & _READERS:
            raise DeniedError(
                f"reading about data sets takes one of the rights {', '.join(_READERS.names)}; "
                "ask the admin for one"
            )
        return call


def _list(conn: sa.Connection) -> pb.DatasetList:
    listed = pb.DatasetList()
    for dataset in map(Dataset.of, records.scan(conn, DATASET)):
        listed.datasets.add(
            name=dataset.name,
            items=dataset.shape.items,
            classes=dataset.shape.classes,
            min_k=dataset.definition.min_k,
            rows=row_count(conn, dataset.name),
        )
    return listed
