"""The front server's side of the ledger: it orders the writes and leads every reconciliation."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import grpc
import sqlalchemy as sa

from halfsight.errors import (
    ConflictError,
    HalfsightError,
    NotReadyError,
    StorageError,
    UnavailableError,
)
from halfsight.servers.common import receipts, spending, tables
from halfsight.servers.common.call import Call
from halfsight.servers.common.ledger import book, records, repair
from halfsight.servers.common.ledger.book import Book, Plan, Slot
from halfsight.servers.common.ledger.records import Record
from halfsight.servers.common.limits import Access, Gate
from halfsight.servers.common.storage import Database, upsert_tuples
from halfsight.wire.channel import Connection
from halfsight.wire.profile import Job
from halfsight.wire.v1 import ledger_pb2 as pb
from halfsight.wire.v1.ledger_pb2_grpc import LedgerServiceStub

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_HEAD = sa.select(tables.head.c.version, tables.head.c.pending)


@dataclass(frozen=True)
class _Intent:
    header: pb.CommitHeader
    written: list[Record]
    replaces: bool


class FrontLedger(Book):
    def __init__(
        self, db: Database, version: int, job: Job, back: Connection, limits: Access
    ) -> None:
        super().__init__(db, version)
        self._job = job
        self._back = back
        self._stub = LedgerServiceStub(back.channel)
        self._writes = Gate("waiting writes", limits.max_waiting_writes)
        self._bytes = Gate("bytes of waiting writes", limits.max_waiting_write_bytes)
        self._fence = b""
        self._in_doubt = True
        self._checked = False
        self._outage: UnavailableError | None = None
        self._on_connection: list[Callable[[], Awaitable[None]]] = []

    def on_connection(self, check: Callable[[], Awaitable[None]]) -> None:
        """Run `check` on each new connection to the back server, once the stores agree."""
        self._on_connection.append(check)

    async def write(self, calls: Sequence[Call], plan: Plan) -> None:
        """Apply the calls on both servers or on neither, and return once both have them on disk."""
        if calls:
            # A caller that leaves does not stop a write halfway.
            await asyncio.shield(self._write(calls, plan))

    @asynccontextmanager
    async def hold(self, *, check: bool = False) -> AsyncIterator[int]:
        """Keep writes out, with both servers at the version given."""
        outage = self._outage
        async with self.db.exclusive("ledger"):
            if self._outage and self._outage is not outage:
                raise UnavailableError(*self._outage.args)  # a caller ahead of us just waited
            if check or self._in_doubt or self.db.shared:
                await self._settle()
            yield self.version

    @contextmanager
    def waiting(self, calls: Sequence[Call]) -> Iterator[None]:
        """Count a write against the limits on those that wait for their turn."""
        size = sum(len(call.part) + call.envelope.ByteSize() for call in calls)
        with self._writes.enter(), self._bytes.enter(size):
            yield

    async def sync(self) -> None:
        """Check that the back server is where we are, and reconcile if it is not."""
        await asyncio.shield(self._sync(check=True))

    async def ready(self) -> None:
        """Wait for the first check since this server started, as its store may be a backup."""
        if not self._checked:
            await asyncio.shield(self._sync(check=False))

    async def follow(self) -> None:
        """Check on every new connection, since the back server may have been restored."""
        channel = self._back.channel
        while True:
            await channel.channel_ready()
            try:
                await self._sync(check=True)
                for check in self._on_connection:
                    await check()
            except HalfsightError as error:
                log.warning("the ledger is not settled", extra={"cause": str(error)})
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                await channel.wait_for_state_change(grpc.ChannelConnectivity.READY)

    async def _sync(self, check: bool) -> None:
        async with self.hold(check=check):
            pass

    async def _write(self, calls: Sequence[Call], plan: Plan) -> None:
        with self.waiting(calls):
            try:
                async with self.hold():
                    await self._attempt(calls, plan)
            except NotReadyError:  # the back server has restarted, and knows no fence
                async with self.hold():
                    await self._attempt(calls, plan)

    async def _attempt(self, calls: Sequence[Call], plan: Plan) -> None:
        intent = await self.db.write(partial(self._prepare, calls, plan))
        if intent is None:
            return
        self._in_doubt = True
        pieces = [pb.CommitRequest(header=intent.header)]
        pieces += [pb.CommitRequest(envelope=call.envelope) for call in calls]
        try:
            async with self._calling():
                await self._stub.Commit(iter(pieces))
        except UnavailableError:
            raise
        except HalfsightError:
            with suppress(HalfsightError):
                await self._settle()
            raise
        version = intent.header.version
        await self.db.write(partial(self._finish, version, intent.written), scrub=intent.replaces)
        self.moved(version)
        self._in_doubt = False

    def _prepare(self, calls: Sequence[Call], plan: Plan, conn: sa.Connection) -> _Intent | None:
        previous, pending = conn.execute(_HEAD).one()
        if pending:
            raise UnavailableError(f"a write awaits {self._job.back}'s answer; try again")
        applied = [receipts.find(conn, call) is not None for call in calls]
        if all(applied):
            return None
        if any(applied) or len({call.receipt for call in calls}) < len(calls):
            raise ConflictError("part of this upload repeats a request; sign it all afresh")
        changes = [change for call in calls for change in plan(conn, call)]
        version = _after(previous + len(changes))
        written, replaces = book.resolve(conn, changes, version)
        upsert_tuples(conn, tables.pending, written)
        conn.execute(tables.head.update(), {"pending": version})
        for call in calls:
            receipts.keep(conn, call, version=version)
        header = pb.CommitHeader(
            fence=self._fence,
            previous=previous,
            version=version,
            requests=len(calls),
            outline=book.outline(written),
        )
        return _Intent(header, written, replaces)

    def _finish(self, version: int, written: Sequence[Record], conn: sa.Connection) -> None:
        if conn.execute(_HEAD).one().pending == version:  # or another replica has finished it
            self.store(conn, written)
            conn.execute(tables.pending.delete())
            book.set_version(conn, version)

    async def _settle(self) -> None:
        self._in_doubt = True
        async with self._calling():
            theirs = await self._stub.Settle(pb.SettleRequest())
        self._fence = theirs.fence
        version, pending = await self.db.read(lambda conn: conn.execute(_HEAD).one())
        if pending:
            version = await self.db.write(partial(self._decide, theirs.version), scrub=True)
        differ = version != theirs.version
        if differ:
            version = await self._reconcile(version, theirs.version)
        if differ or theirs.unsettled or not self._checked:
            await self._merge_spending()
            async with self._calling():
                await self._stub.Conclude(pb.ConcludeRequest(fence=self._fence, version=version))
        if differ:
            await self.db.write(partial(book.set_version, version=version), scrub=True)
        self.moved(version)
        self._in_doubt, self._checked = False, True

    def _decide(self, theirs: int, conn: sa.Connection) -> int:
        """Finish the write in doubt if the back server applied it, and drop it if not."""
        version, pending = conn.execute(_HEAD).one()
        if pending == theirs:
            written = records.fetch(conn, tables.pending.select())
            self._finish(pending, written, conn)
        elif pending:
            receipts.withdraw(conn, pending)
            conn.execute(tables.pending.delete())
            book.set_version(conn, version)
        return records.version(conn)

    async def _reconcile(self, ours: int, theirs: int) -> int:
        """Make the records agree, and return the version to conclude at."""
        behind = self._job.front if ours < theirs else self._job.back
        if not (ours and theirs):
            # Far more likely a wrong path than a backup, and going on would drop every upload.
            raise StorageError(
                f"{behind}'s store is empty and its peer's is not; point {behind} at its "
                "database, or restore a backup with `halfsight restore`"
            )
        log.warning("a store is behind its peer's; reconciling", extra={"behind": behind})
        version = _after(max(ours, theirs))
        after: Slot = ("", b"")
        while entries := await self.db.read(partial(repair.page, after=after)):
            await self._repair(entries, version)
            after = (entries[-1].kind, entries[-1].key)
        request = pb.ListEntriesRequest()
        while True:
            async with self._calling():
                listed = (await self._stub.ListEntries(request)).entries
            if not listed:
                return version
            await self._repair(await self.db.read(partial(repair.absent, entries=listed)), version)
            request = pb.ListEntriesRequest(after_kind=listed[-1].kind, after_key=listed[-1].key)

    async def _repair(self, entries: list[pb.Entry], version: int) -> None:
        while entries:
            request = pb.RepairRequest(fence=self._fence, version=version, entries=entries)
            async with self._calling():
                repairs = list(map(repair.from_entry, (await self._stub.Repair(request)).entries))
            if not repairs:
                return
            await self.db.write(partial(self.store, written=repairs))
            done = {(record.kind, record.key) for record in repairs}
            entries = [entry for entry in entries if (entry.kind, entry.key) not in done]

    async def _merge_spending(self) -> None:
        after = b""
        while True:
            ours = await self.db.read(partial(spending.offer, after=after))
            async with self._calling():
                higher = await self._stub.MergeSpending(ours)
            if higher.counts:
                await self.db.write(partial(spending.merge, theirs=higher))
            if not (after := ours.through):
                return

    @asynccontextmanager
    async def _calling(self) -> AsyncIterator[None]:
        try:
            async with self._back.calling():
                yield
        except UnavailableError as error:
            self._outage = error
            raise
        self._outage = None


def _after(version: int) -> int:
    """A later version, which is the time in microseconds unless the clock is behind."""
    return max(version + 1, time.time_ns() // 1000)
