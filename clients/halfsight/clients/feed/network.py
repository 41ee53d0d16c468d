"""The SP's network service, with each request signed."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from google.protobuf.message import Message

from halfsight.clients.connection import Connection
from halfsight.wire.names import account_name
from halfsight.wire.network import MAX_BATCH
from halfsight.wire.v1 import network_pb2 as pb
from halfsight.wire.v1.access_pb2 import SignedRequest
from halfsight.wire.v1.network_pb2_grpc import NetworkServiceStub

T = TypeVar("T")


class Network:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.stub = NetworkServiceStub(connection.channel)

    async def call(
        self, method: Callable[[SignedRequest], Awaitable[T]], purpose: str, message: Message
    ) -> T:
        request = self.connection.sign(f"network.{purpose}", front=message.SerializeToString())
        return await self.connection.call(method, request)

    async def following(self, only: Sequence[str] = ()) -> Sequence[pb.Tie]:
        return (await self.call(self.stub.ListFollowing, "following", pb.Names(names=only))).ties

    async def audience(self, *, followers: bool = False, requests: bool = False) -> pb.Audience:
        query = pb.AudienceQuery(followers=followers, requests=requests)
        return await self.call(self.stub.GetAudience, "audience", query)

    async def newest(
        self, limit: int, after: int = 0, before: int = 0, last_removal: int = 0
    ) -> pb.TimelinePage:
        query = pb.TimelineQuery(
            after=after, before=before, newest_first=True, limit=limit, last_removal=last_removal
        )
        return await self.call(self.stub.ReadTimeline, "timeline", query)

    async def watch(self, limit: int, after: int) -> AsyncGenerator[pb.TimelinePage, None]:
        query = pb.TimelineQuery(after=after, limit=limit).SerializeToString()
        async with self.connection.calling():
            stream = self.stub.WatchTimeline(
                self.connection.sign("network.watch", front=query).message
            )
            try:
                async for page in stream:
                    yield page
            finally:
                stream.cancel()


def in_batches(items: Sequence[T], size: int = MAX_BATCH) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def spelled(names: Iterable[str]) -> list[str]:
    """Distinct names, each in its one spelling."""
    return list(dict.fromkeys(map(account_name, names)))
