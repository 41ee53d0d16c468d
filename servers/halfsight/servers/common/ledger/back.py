"""The back server's side of the ledger: it checks each write for itself, and its commit decides."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from functools import partial

import sqlalchemy as sa

from halfsight.errors import ConflictError, NotReadyError, ProtocolError, UnavailableError
from halfsight.servers.common import receipts, spending
from halfsight.servers.common.accounts.register import Register
from halfsight.servers.common.ledger import book, records, repair
from halfsight.servers.common.ledger.book import Book, Plan
from halfsight.servers.common.ledger.records import Change
from halfsight.servers.common.storage import Database
from halfsight.wire.rights import Right
from halfsight.wire.signed import Verified
from halfsight.wire.v1 import ledger_pb2 as pb
from halfsight.wire.v1.access_pb2 import Done, Envelope

_SETTLE_WAIT_SECONDS = 4


class BackLedger(Book):
    """Also the `LedgerService` that the front server calls."""

    def __init__(
        self, db: Database, version: int, register: Register, verify: Callable[[Envelope], Verified]
    ) -> None:
        super().__init__(db, version)
        self._register = register
        self._verify = verify
        self._plans: dict[str, tuple[Plan, Right | None]] = {}
        self._fence: bytes | None = None
        self._settled = asyncio.Event()

    def accept(self, purpose: str, plan: Plan, need: Right | None = Right.NONE) -> None:
        """Allow writes of this purpose to accounts with these rights; with None, to any key."""
        self._plans[purpose] = (plan, need)

    def check(self, version: int) -> None:
        """Raise unless this server holds just what the front server holds at `version`."""
        if not self._settled.is_set() or version != self.version:
            raise UnavailableError("the two servers' stores are not yet in step; try again")

    async def ready(self) -> None:
        """Wait for the first check since this server started, as its store may be a backup."""
        if not self._settled.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._settled.wait(), _SETTLE_WAIT_SECONDS)
            self.check(self.version)

    async def Settle(self, request: pb.SettleRequest, context: object) -> pb.SettleResponse:
        self._fence = fence = os.urandom(16)
        # Read as a writer, to come after any commit that passed the old fence.
        if (version := await self.db.write(records.version)) != self.version:
            self.moved(version)
            await self.db.scrub()  # that commit's call was cut off before it could
        unsettled = not self._settled.is_set()
        return pb.SettleResponse(version=self.version, fence=fence, unsettled=unsettled)

    async def Commit(self, pieces: AsyncIterator[pb.CommitRequest], context: object) -> Done:
        received = [piece async for piece in pieces]
        if not received or len(received) != 1 + received[0].header.requests:
            raise UnavailableError("the write was cut short; try again")
        header, envelopes = received[0].header, [piece.envelope for piece in received[1:]]
        replaces = await self.db.write(partial(self._apply, header, envelopes))
        self.moved(header.version)
        if replaces:
            await self.db.scrub()
        return Done()

    async def ListEntries(self, request: pb.ListEntriesRequest, context: object) -> pb.Entries:
        page = await self.db.read(
            partial(repair.page, after=(request.after_kind, request.after_key))
        )
        return pb.Entries(entries=[pb.Entry(kind=entry.kind, key=entry.key) for entry in page])

    async def Repair(self, request: pb.RepairRequest, context: object) -> pb.Entries:
        def work(conn: sa.Connection) -> pb.Entries:
            self._check_fence(request.fence)
            repairs = repair.decide(conn, request.entries, request.version)
            self.store(conn, repairs)
            return pb.Entries(entries=map(repair.to_entry, repairs))

        self._settled.clear()
        return await self.db.write(work)

    async def MergeSpending(self, request: pb.Spending, context: object) -> pb.Spending:
        return await self.db.write(partial(spending.merge, theirs=request))

    async def Conclude(self, request: pb.ConcludeRequest, context: object) -> Done:
        def work(conn: sa.Connection) -> None:
            self._check_fence(request.fence)
            book.set_version(conn, request.version)

        if request.version != self.version:
            await self.db.write(work, scrub=True)
        self._check_fence(request.fence)
        self.moved(request.version)
        self._settled.set()
        return Done()

    def _apply(
        self, header: pb.CommitHeader, envelopes: Sequence[Envelope], conn: sa.Connection
    ) -> bool:
        self._check_fence(header.fence)
        if header.previous != records.version(conn):
            raise NotReadyError("the write is for another version of the ledger")
        changes: list[Change] = []
        for envelope in envelopes:
            request = self._verify(envelope)
            if request.purpose not in self._plans:
                raise ProtocolError("the back server takes no write of this purpose")
            plan, need = self._plans[request.purpose]
            call = self._register.identify(conn, request, need)
            if receipts.find(conn, call) is not None:
                raise ConflictError("this request was applied before a restore; make a new one")
            receipts.keep(conn, call, version=header.version)
            changes += plan(conn, call)
        written, replaces = book.resolve(conn, changes, header.version)
        fits = header.version > header.previous + len(changes)
        if not fits or book.outline(written) != header.outline:
            raise ProtocolError("the two servers read this request differently; nothing changed")
        self.store(conn, written)
        book.set_version(conn, header.version)
        return replaces

    def _check_fence(self, fence: bytes) -> None:
        if fence != self._fence:
            raise NotReadyError("the two servers must compare their stores first; try again")
