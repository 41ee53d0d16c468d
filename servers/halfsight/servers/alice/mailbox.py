"""Labels on their way to a consumer, kept until it says that it has them."""

import asyncio
import time
from contextlib import suppress
from weakref import WeakValueDictionary

import sqlalchemy as sa

from halfsight.errors import BusyError, LimitError, StorageError
from halfsight.servers.alice.batches import Outcome
from halfsight.servers.alice.config import AliceSection
from halfsight.servers.alice.tables import parcels
from halfsight.servers.common.front import Front
from halfsight.servers.common.storage import upsert
from halfsight.servers.knn.questions import Asked
from halfsight.wire import knn
from halfsight.wire.v1.knn_pb2 import CollectLabels, LabelShares, Parcel, ParcelList

# A page of the largest parcels, with 256 long class names and 32 references, fits one message.
_PAGE = 50
# A waiting consumer calls again this often, and so is authenticated again.
_WAIT_SECONDS = 5.0
_SWEEP_SECONDS = 3600
# Four bytes a character, with room for framing and sealing.
_REFERENCE_BYTES = 4 * knn.MAX_REFERENCE_CHARACTERS + 100


class Mailbox:
    def __init__(self, front: Front, limits: AliceSection) -> None:
        self._db = front.db
        self._limits = limits
        self._arrivals: WeakValueDictionary[bytes, asyncio.Event] = WeakValueDictionary()
        front.on_account_deleted(_forget)

    async def admit(self, asked: Asked, references: bytes) -> None:
        """Refuse, before it costs the asker anything, a request whose labels cannot be kept."""
        if len(references) > _REFERENCE_BYTES * asked.question.queries:
            raise LimitError(f"a reference may have {knn.MAX_REFERENCE_CHARACTERS} characters")

        def check(conn: sa.Connection) -> None:
            asked.check_consumer(conn)
            count = sa.select(sa.func.count()).where(parcels.c.consumer == asked.question.consumer)
            if conn.execute(count).scalar_one() >= self._limits.max_parcels:
                raise BusyError(
                    f"the consumer has yet to collect {self._limits.max_parcels:,} deliveries, "
                    "which is the limit; try again once it has"
                )

        await self._db.read(check)

    async def post(self, asked: Asked, outcome: Outcome, references: bytes) -> None:
        consumer, asker = asked.question.consumer, asked.call.account
        parcel = Parcel(
            version=knn.VERSION,
            id=asked.parcel_id,
            asker=asker.name,
            dataset=outcome.dataset.name,
            classes=outcome.dataset.definition.classes,
            labels=LabelShares(front=outcome.front, back=outcome.back.for_consumer),
            references=references,
        )
        row = {
            "id": parcel.id,
            "consumer": consumer,
            "asker": asker.id,
            "time": time.time(),
            "parcel": parcel.SerializeToString(),
        }
        await self._db.write(lambda conn: upsert(conn, parcels, [row]))
        if arrival := self._arrivals.pop(consumer, None):
            arrival.set()

    async def collect(self, consumer: bytes, request: CollectLabels) -> ParcelList:
        if len(request.received) > _PAGE:
            raise LimitError(f"at most {_PAGE} parcels can be acknowledged at once")
        own = parcels.c.consumer == consumer
        if request.received:
            await self._delete(own & parcels.c.id.in_(list(request.received)))

        oldest = sa.select(parcels.c.parcel).where(own).order_by(parcels.c.time).limit(_PAGE)

        def page(conn: sa.Connection) -> list[Parcel]:
            return [Parcel.FromString(stored) for stored in conn.scalars(oldest)]

        arrival = self._arrivals.setdefault(consumer, asyncio.Event())
        found = await self._db.read(page)
        if request.wait and not found:
            with suppress(TimeoutError):
                await asyncio.wait_for(arrival.wait(), _WAIT_SECONDS)
                found = await self._db.read(page)
        return ParcelList(parcels=found)

    async def sweep(self) -> None:
        """Delete, for as long as the server runs, the parcels that nobody came for."""
        while True:
            with suppress(StorageError):  # a full disk is reported by the calls that it fails
                await self._delete(parcels.c.time < time.time() - self._limits.parcel_days * 86_400)
            await asyncio.sleep(_SWEEP_SECONDS)

    async def _delete(self, which: sa.ColumnElement[bool]) -> None:
        await self._db.write(lambda conn: conn.execute(parcels.delete().where(which)).close())


def _forget(conn: sa.Connection, account: bytes) -> None:
    conn.execute(
        parcels.delete().where((parcels.c.consumer == account) | (parcels.c.asker == account))
    )
