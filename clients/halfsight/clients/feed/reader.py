"""An account as a reader: fetching its timeline, live or in pages."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from halfsight.clients.feed.device import Device
from halfsight.clients.feed.inbox import KEPT, Inbox
from halfsight.clients.feed.network import Network
from halfsight.clients.feed.removals import Removals
from halfsight.clients.feed.values import Page, Post, Refusal
from halfsight.errors import InvalidInputError, LimitError, ProtocolError, UnavailableError
from halfsight.wire.network import MAX_PAGE
from halfsight.wire.v1.network_pb2 import TimelinePage

_LIVE_PAGE = 200
_RECONNECT_SECONDS = 0.25


class Reader:
    def __init__(self, network: Network, device: Device, inbox: Inbox, removals: Removals) -> None:
        self._removals = removals
        self._network = network
        self._device = device
        self._inbox = inbox

    async def sync(self) -> int:
        """Fetch what is new, newest first, so that a long absence costs no more than is kept."""
        after = self._device.number("synced")
        first = page = await self._fetch(MAX_PAGE, after=after)
        if first.following_version != self._device.number("following"):
            await self._rejoin(first, refetch=after > 0)
        fetched = len(page.deliveries)
        while page.next and fetched < KEPT:
            page = await self._fetch(MAX_PAGE, after=after, before=page.next)
            fetched += len(page.deliveries)
        if fetched:
            self._inbox.trim()
        self._device.raise_to("synced", first.head)
        return first.head

    async def refetch(self) -> None:
        """Fetch the newest posts again, for any that are missing or have a stale attachment."""
        await self._fetch(MAX_PAGE)

    async def page(self, limit: int, cursor: str | None) -> Page:
        check_limit(limit)
        (before,) = parse_cursor(cursor, "t", 1) if cursor else (0,)
        page = await self._fetch(limit, before=before)
        deliveries = list(page.deliveries)
        while page.deleted and page.next and len(deliveries) < limit:  # notices took their places
            page = await self._fetch(limit - len(deliveries), before=page.next)
            deliveries += page.deliveries
        posts, refused = self._inbox.open(deliveries)
        return Page(posts, f"t{page.next}" if page.next else None, refused)

    async def live(
        self, after: int | None, on_refusal: Callable[[Refusal], None], patience_s: float
    ) -> AsyncGenerator[Post, None]:
        if after is None:
            after = (await self._network.newest(1)).head
        lost_at = None
        while True:
            try:
                async with aclosing(self._network.watch(_LIVE_PAGE, after)) as pages:
                    async for page in pages:
                        lost_at = None
                        self._inbox.store(page)
                        self._inbox.trim()
                        new = (each for each in page.deliveries if each.position > after)
                        posts, refused = self._inbox.open(new)
                        for refusal in refused:
                            on_refusal(refusal)
                        for post in posts:
                            yield post
                        after = max(after, page.next or page.head)
            except UnavailableError:
                lost_at = lost_at or time.monotonic()
                if time.monotonic() - lost_at >= patience_s:
                    raise
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _fetch(self, limit: int, *, after: int = 0, before: int = 0) -> TimelinePage:
        page = await self._network.newest(limit, after, before, self._removals.last())
        if before and page.next >= before:
            raise ProtocolError("the SP's pages do not advance")
        self._inbox.store(page)
        if page.forgot:
            await self._removals.repeat()
        return page

    async def _rejoin(self, seen: TimelinePage, *, refetch: bool) -> None:
        """Drop the posts of former followees, and look back for the recent posts of new ones."""
        if refetch:
            await self.refetch()
        following = await self._network.following()
        self._inbox.keep_authors([tie.name for tie in following if tie.approved])
        self._device.put("following", b"%d" % seen.following_version)


def check_limit(limit: int) -> None:
    if not 1 <= limit <= MAX_PAGE:
        raise LimitError(f"a page holds from 1 to {MAX_PAGE:,} posts, not {limit:,}")


def parse_cursor(cursor: str, kind: str, count: int) -> list[int]:
    """A cursor is a letter for its kind of timeline, then numbers joined by dashes."""
    parts = cursor[1:].split("-")
    if (
        cursor[0] != kind
        or len(parts) != count
        or not all(p.isdecimal() and len(p) < 19 for p in parts)
    ):
        raise InvalidInputError("that is not a cursor from an earlier page of this timeline")
    return [int(part) for part in parts]
