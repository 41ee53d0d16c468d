"""Waking live timelines.

A wake-up is only a hint: the stream then reads from its own position in the database. So a post
that another replica took is found in the same way, one poll later, and none can be lost.
"""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from halfsight.errors import BusyError, StorageError
from halfsight.servers.common.storage import Database
from halfsight.servers.sp.people import head
from halfsight.servers.sp.timelines import readers_since
from halfsight.wire.network import MAX_LIVE

_POLL_SECONDS = 0.2
_log = logging.getLogger(__name__)


class Watchers:
    def __init__(self, db: Database) -> None:
        self.closed = False
        self._db = db
        self._waiting: dict[bytes, set[asyncio.Event]] = {}
        self._written = asyncio.Event()
        self._seen: int | None = None

    def poke(self) -> None:
        """Look now, since this process has just written."""
        self._written.set()

    @contextmanager
    def watch(self, account: bytes) -> Iterator[asyncio.Event]:
        """An event that is set whenever the account's timeline may have grown."""
        events = self._waiting.setdefault(account, set())
        if len(events) >= MAX_LIVE:
            raise BusyError(f"an account may have {MAX_LIVE} live timelines open; close one")
        event = asyncio.Event()
        events.add(event)
        try:
            yield event
        finally:
            events.remove(event)
            if not events:
                del self._waiting[account]

    async def run(self, stopping: asyncio.Event) -> None:
        """Wake streams until the server stops, and then wake them all to end."""
        while not stopping.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._written.wait()
            self._written.clear()
            if not self._waiting:
                self._seen = None
                continue
            try:
                self._seen, readers = await self._db.read(self._look)
            except StorageError as error:
                _log.warning(
                    "live timelines are waiting for the store", extra={"cause": str(error)}
                )
                continue
            self._wake(self._waiting if readers is None else readers)
        self.closed = True
        self._wake(self._waiting)

    def _wake(self, accounts: Iterable[bytes]) -> None:
        for account in accounts:
            for event in self._waiting.get(account, ()):
                event.set()

    def _look(self, conn: sa.Connection) -> tuple[int, set[bytes] | None]:
        """The newest position, and whom to wake: everyone, if nobody was looking before."""
        newest = head(conn)
        if self._seen is None:
            return newest, None
        return newest, readers_since(conn, self._seen) if newest > self._seen else set()
