"""The social network's calls."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

import sqlalchemy as sa
from google.protobuf.message import Message

from halfsight.servers.common.front import Call, Front
from halfsight.servers.sp import graph, people, publishing, tables, timelines
from halfsight.servers.sp.live import Watchers
from halfsight.servers.sp.people import Person
from halfsight.wire.signed import parse
from halfsight.wire.v1 import network_pb2 as pb
from halfsight.wire.v1.access_pb2 import Done, SignedRequest
from halfsight.wire.v1.network_pb2_grpc import NetworkServiceServicer

M = TypeVar("M", bound=Message)
T = TypeVar("T")

_WATCH_SECONDS = 600  # less than a signed request stays fresh; the client then signs another


class NetworkServicer(NetworkServiceServicer):
    def __init__(self, front: Front, watchers: Watchers, annotator: timelines.Annotator | None):
        self._front = front
        self._watchers = watchers
        self._annotator = annotator

    async def Follow(self, request: SignedRequest, context: object) -> Done:
        return await self._write(request, "follow", pb.Ties, graph.follow)

    async def Unfollow(self, request: SignedRequest, context: object) -> Done:
        return await self._write(request, "unfollow", pb.Names, graph.unfollow, scrub=True)

    async def ListFollowing(self, request: SignedRequest, context: object) -> pb.Ties:
        call = await self._front.authenticate(request, "network.following")
        only = parse(pb.Names, call.part)
        return await self._read(call, lambda conn, me: graph.following(conn, me, only))

    async def GetAudience(self, request: SignedRequest, context: object) -> pb.Audience:
        call = await self._front.authenticate(request, "network.audience")
        query = parse(pb.AudienceQuery, call.part)
        return await self._read(call, lambda conn, me: graph.audience(conn, me, query))

    async def Approve(self, request: SignedRequest, context: object) -> Done:
        return await self._write(request, "approve", pb.Approval, graph.approve)

    async def Reject(self, request: SignedRequest, context: object) -> Done:
        return await self._write(request, "reject", pb.Names, graph.reject, scrub=True)

    async def StartEpoch(self, request: SignedRequest, context: object) -> Done:
        return await self._write(request, "epoch", pb.NewEpoch, graph.start_epoch, scrub=True)

    async def Publish(self, request: SignedRequest, context: object) -> Done:
        return await self._write(request, "publish", pb.Publication, publishing.publish)

    async def DeletePosts(self, request: SignedRequest, context: object) -> Done:
        return await self._write(request, "delete", pb.PostIds, publishing.delete, scrub=True)

    async def Repost(self, request: SignedRequest, context: object) -> Done:
        return await self._write(request, "repost", pb.Reposts, publishing.repost)

    async def UndoReposts(self, request: SignedRequest, context: object) -> Done:
        return await self._write(
            request, "unrepost", pb.PostIds, publishing.undo_reposts, scrub=True
        )

    async def ReadTimeline(self, request: SignedRequest, context: object) -> pb.TimelinePage:
        call = await self._front.authenticate(request, "network.timeline")
        return await self._page(call, parse(pb.TimelineQuery, call.part))

    async def WatchTimeline(
        self, request: SignedRequest, context: object
    ) -> AsyncIterator[pb.TimelinePage]:
        call = await self._front.authenticate(request, "network.watch")
        asked = parse(pb.TimelineQuery, call.part)
        query = pb.TimelineQuery(after=asked.after, limit=asked.limit)
        end = asyncio.get_running_loop().time() + _WATCH_SECONDS
        with self._watchers.watch(call.account.id) as grown:
            while not self._watchers.closed:
                page = await self._page(call, query)
                yield page
                query.after = page.next or page.head
                if not page.next:
                    try:
                        async with asyncio.timeout_at(end):
                            await grown.wait()
                    except TimeoutError:
                        return
                    grown.clear()
                # The account may have been revoked since the stream began.
                await self._front.authenticate(request, "network.watch")

    async def _page(self, call: Call, query: pb.TimelineQuery) -> pb.TimelinePage:
        page = await self._read(call, lambda conn, me: timelines.read(conn, me, query))
        if self._annotator and page.deliveries:
            attached = await self._annotator([delivery.attached for delivery in page.deliveries])
            for delivery, annotation in zip(page.deliveries, attached, strict=True):
                delivery.attached = annotation
        return page

    async def _read(self, call: Call, work: Callable[[sa.Connection, Person], T]) -> T:
        return await self._front.db.read(
            lambda conn: work(conn, people.find(conn, call.account.id))
        )

    async def _write(
        self,
        request: SignedRequest,
        purpose: str,
        kind: type[M],
        work: Callable[[sa.Connection, Person, M], None],
        *,
        scrub: bool = False,
    ) -> Done:
        call = await self._front.authenticate(request, f"network.{purpose}")
        message = parse(kind, call.part)

        def apply(conn: sa.Connection) -> bytes:
            work(conn, people.enter(conn, call.account), message)
            return b""

        await self._front.once(call, apply, scrub=scrub)
        self._watchers.poke()
        return Done()


def erase_account(conn: sa.Connection, account: bytes) -> None:
    if (me := people.find(conn, account)).number:
        publishing.erase(conn, me)
        graph.leave(conn, me)
        conn.execute(tables.people.delete().where(tables.people.c.number == me.number))
