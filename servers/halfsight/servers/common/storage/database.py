"""A store for async code: whole transactions, run off the event loop."""

import asyncio
import sqlite3
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from typing import Self, TypeVar

import sqlalchemy as sa

from halfsight.errors import BusyError
from halfsight.servers.common.storage import engine
from halfsight.servers.common.storage.schema import Schema, prepare

T = TypeVar("T")

_READERS = 4
_SCRUB_WAIT_MILLISECONDS = 250
_SCRUB_RETRY_SECONDS = 1.0
_LOCK_POLL_SECONDS = 0.005


class Database:
    """One thread writes, so writes happen in the order they were asked for. Several read."""

    def __init__(self, url: str) -> None:
        self.url = engine.parse_url(url)
        self.shared = engine.sqlite_path(self.url) is None
        """Whether other replicas may be writing too, so that memory can go stale."""
        self._engine = engine.create_engine(self.url)
        self._held = ExitStack()
        self._held.enter_context(engine.claim(self.url))
        self._writer = ThreadPoolExecutor(1, "store-write")
        self._readers = ThreadPoolExecutor(_READERS, "store-read")
        self._connections: dict[int, sa.Connection] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._scrub_again: asyncio.TimerHandle | None = None

    @classmethod
    async def open(cls, url: str, *schemas: Schema) -> Self:
        database = cls(url)
        try:
            # A process that was killed may have left deleted bytes in the log.
            await database.write(lambda conn: prepare(conn, schemas), scrub=True)
        except BaseException:
            await database.close()
            raise
        return database

    async def read(self, work: Callable[[sa.Connection], T]) -> T:
        """Run `work` on one snapshot."""

        def run() -> T:
            with engine.storage_errors(self.url), engine.reading(conn := self._connection()):
                return work(conn)

        return await asyncio.get_running_loop().run_in_executor(self._readers, run)

    async def write(
        self, work: Callable[[sa.Connection], T], *, scrub: bool = False, flush: bool = True
    ) -> T:
        """Run `work` as one transaction, which an exception undoes.

        With `scrub`, what it deleted leaves SQLite's files too. Without `flush` it survives the
        death of the process, but perhaps not a power cut.
        """
        loop = asyncio.get_running_loop()

        def run() -> T:
            with engine.storage_errors(self.url):
                with engine.writing(conn := self._connection(), flush=flush):
                    result = work(conn)
                if scrub:
                    self._scrub(loop)
                return result

        return await loop.run_in_executor(self._writer, run)

    async def scrub(self) -> None:
        """Make what earlier writes deleted leave SQLite's files."""
        loop = asyncio.get_running_loop()
        await loop.run_in_executor(self._writer, self._scrub, loop)

    @asynccontextmanager
    async def exclusive(self, name: str, *, busy: str | None = None) -> AsyncIterator[None]:
        """Hold a named lock against every other task and replica. Dying releases it.

        With a `busy` message, raise `BusyError` instead of waiting for another replica.
        """
        async with self._locks[name], AsyncExitStack() as stack:
            if self.shared:
                with engine.storage_errors(self.url):
                    conn = await asyncio.to_thread(self._engine.connect)
                    stack.push_async_callback(asyncio.to_thread, conn.invalidate)
                    take = sa.select(sa.func.pg_try_advisory_lock(engine.lock_number(name)))
                    conn.execution_options(isolation_level="AUTOCOMMIT")
                    while not await asyncio.to_thread(conn.scalar, take):
                        if busy:
                            raise BusyError(busy)
                        await asyncio.sleep(_LOCK_POLL_SECONDS)
                    stack.push_async_callback(asyncio.to_thread, engine.release, conn)
            yield

    async def close(self) -> None:
        await asyncio.to_thread(self._writer.shutdown)
        if self._scrub_again:
            self._scrub_again.cancel()
        await asyncio.to_thread(self._readers.shutdown)
        for conn in self._connections.values():
            conn.close()
        self._connections.clear()
        self._held.close()

    def _connection(self) -> sa.Connection:
        thread = threading.get_ident()
        if thread not in self._connections:
            conn = self._connections[thread] = self._engine.connect()
            if not self.shared:
                engine.driver(conn).execute("PRAGMA journal_mode = WAL")
        return self._connections[thread]

    def _scrub(self, loop: asyncio.AbstractEventLoop) -> None:
        """Empty the write-ahead log. A long read, such as a backup, puts that off until it ends."""
        if self.shared:
            return
        connection = engine.driver(self._connection())
        connection.execute(f"PRAGMA busy_timeout = {_SCRUB_WAIT_MILLISECONDS}")
        blocked = True
        with suppress(sqlite3.OperationalError):  # a full disk; the write itself is safe
            blocked = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        connection.execute(f"PRAGMA busy_timeout = {engine.BUSY_MILLISECONDS}")
        if blocked:
            loop.call_soon_threadsafe(self._scrub_later, loop)

    def _scrub_later(self, loop: asyncio.AbstractEventLoop) -> None:
        if self._scrub_again:
            self._scrub_again.cancel()
        self._scrub_again = loop.call_later(
            _SCRUB_RETRY_SECONDS, self._writer.submit, self._scrub, loop
        )
