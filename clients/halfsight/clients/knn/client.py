"""The async kNN client. Likes and labels leave it only as shares."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sized
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from halfsight.clients.connection import Client, Connection
from halfsight.clients.knn.requests import (
    Asking,
    Query,
    Upload,
    chunk_rows,
    groups,
    open_labels,
    open_parcel,
)
from halfsight.clients.knn.values import (
    Dataset,
    DatasetSummary,
    Delivery,
    Enrolled,
    Label,
    Likes,
    texts,
)
from halfsight.clients.progress import Progress, silent
from halfsight.errors import (
    ConflictError,
    HalfsightError,
    IntegrityError,
    InvalidInputError,
)
from halfsight.knn import defaults
from halfsight.knn.shape import Method
from halfsight.wire import knn
from halfsight.wire.profile import Job
from halfsight.wire.v1 import knn_pb2 as pb
from halfsight.wire.v1.knn_pb2_grpc import KnnServiceStub

log = logging.getLogger(__name__)

T = TypeVar("T")
Rows = Iterable[tuple[str, Likes, str]]
Queries = Iterable[Likes] | Mapping[str, Likes]

# One request runs while the next waits, so the servers are never idle during a stream.
_IN_FLIGHT = 2


class KnnClient(Client):
    """One account's calls to a kNN deployment. Tasks may share a client.

    async with KnnClient.connect(profile, account) as knn:
        await knn.enroll("pages", likes={"Chess", "Jazz"}, label="night-owl")
        label = await knn.classify("pages", likes={"Jazz"}, k=16)
    """

    job = Job.KNN

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._stub = KnnServiceStub(connection.channel)
        self._described: dict[str, Dataset] = {}
        self._received: list[bytes] = []

    async def create(
        self,
        dataset: str,
        items: Iterable[str],
        classes: Iterable[str],
        *,
        min_k: int = defaults.MIN_K,
    ) -> Dataset:
        """Make an empty data set. A tied vote goes to the earliest class. Takes the admin right."""
        if not (isinstance(min_k, int) and 1 <= min_k < 2**32):
            raise InvalidInputError(f"min_k must be a whole number from 1, not {min_k!r}")
        definition = pb.DatasetDefinition(
            version=knn.VERSION,
            items=texts("items", items),
            classes=texts("classes", classes),
            min_k=min_k,
        )
        knn.check_definition(definition)
        await self._change(
            self._stub.CreateDataset, knn.CREATE, dataset, definition.SerializeToString()
        )
        return await self.describe(dataset)

    async def add_items(self, dataset: str, items: Iterable[str]) -> Dataset:
        """Extend the catalogue. Enrolled rows like none of the new items until they are updated."""
        new = pb.NewItems(items=texts("items", items))
        await self._change(self._stub.AddItems, knn.ADD_ITEMS, dataset, new.SerializeToString())
        return await self.describe(dataset)

    async def delete(self, dataset: str) -> None:
        """Remove a data set and all its rows from both servers. Takes the admin right."""
        await self._change(self._stub.DeleteDataset, knn.DELETE, dataset)

    async def datasets(self) -> list[DatasetSummary]:
        listed = await self.connection.call(self._stub.ListDatasets, self.connection.sign(knn.LIST))
        return [
            DatasetSummary(d.name, d.items, d.classes, d.min_k, d.rows) for d in listed.datasets
        ]

    async def describe(self, dataset: str) -> Dataset:
        request = self.connection.sign(knn.DESCRIBE, knn.check_name(dataset))
        description = await self.connection.call(self._stub.DescribeDataset, request)
        self._described[dataset] = described = Dataset.decode(dataset, description)
        return described

    async def enroll(
        self, dataset: str, likes: Likes, label: str, *, user: str | None = None
    ) -> Enrolled:
        """Add this account's profile. With the bulk right, `user` names someone else's."""
        return await self._put_one(knn.ENROLL, dataset, (user, texts("likes", likes), label))

    async def update(
        self, dataset: str, likes: Likes, label: str, *, user: str | None = None
    ) -> Enrolled:
        """Replace an enrolled profile, which keeps its place in the order that breaks ties."""
        return await self._put_one(knn.UPDATE, dataset, (user, texts("likes", likes), label))

    async def withdraw(self, dataset: str, *, user: str | None = None) -> None:
        """Remove a profile from both servers."""
        upload = Upload(self.connection, knn.WITHDRAW, knn.check_name(dataset))
        upload.add([user])
        await self._send(upload)

    async def enroll_many(
        self, dataset: str, rows: Rows, *, progress: Progress = silent
    ) -> Enrolled:
        """Add (user, likes, label) rows in order: all of them or none. Takes the bulk right."""
        return await self._put(knn.ENROLL, await self.describe(dataset), rows, progress)

    async def update_many(
        self, dataset: str, rows: Rows, *, progress: Progress = silent
    ) -> Enrolled:
        """Replace rows that this account enrolled: all of them or none."""
        return await self._put(knn.UPDATE, await self.describe(dataset), rows, progress)

    async def withdraw_many(self, dataset: str, users: Iterable[str]) -> None:
        """Remove rows that this account enrolled: all of them or none."""
        upload = Upload(self.connection, knn.WITHDRAW, knn.check_name(dataset))
        for group in groups(texts("users", users), knn.MAX_CHUNK_ROWS):
            upload.add(group)
        await self._send(upload)

    async def classify(
        self,
        dataset: str,
        likes: Likes,
        *,
        k: int = defaults.K,
        method: Method | str = Method.SHUFFLE_SELECT,
        consumer: str | None = None,
        reference: str = "",
    ) -> Label:
        """The commonest label of the k nearest rows. A `consumer` gets it too, with `reference`."""
        asking = await self._asking(k, method, True, consumer)
        (label,), _ = await self._ask(dataset, asking, [Query(texts("likes", likes), reference)])
        return label

    async def classify_many(
        self,
        dataset: str,
        queries: Queries,
        *,
        k: int = defaults.K,
        method: Method | str = Method.SHUFFLE_SELECT,
        consumer: str | None = None,
        progress: Progress = silent,
    ) -> AsyncGenerator[Label]:
        """Each query's label, in order. A mapping's keys are the references a consumer gets."""
        asking = await self._asking(k, method, True, consumer)
        async with aclosing(self._stream(dataset, asking, queries, progress)) as replies:
            async for labels, _ in replies:
                for label in labels:
                    yield label

    async def send_labels(
        self,
        dataset: str,
        queries: Queries,
        *,
        consumer: str,
        k: int = defaults.K,
        method: Method | str = Method.SHUFFLE_SELECT,
        progress: Progress = silent,
    ) -> int:
        """Classify for a consumer alone. Returns the count of likes outside the catalogue."""
        asking = await self._asking(k, method, False, consumer)
        return sum([count async for _, count in self._stream(dataset, asking, queries, progress)])

    async def deliveries(self, *, follow: bool = True) -> AsyncGenerator[Delivery]:
        """The labels sent to this consumer, oldest first, then new ones if `follow` is set.

        A label is forgotten only after the loop has come back for the next, so one that was being
        handled when the program stopped comes again.
        """
        while (parcels := await self._collect(wait=follow)) or follow:
            for parcel in parcels:
                try:
                    opened = open_parcel(self.account.keys, parcel)
                except (IntegrityError, InvalidInputError) as error:
                    log.warning("skipped labels from %r: %s", parcel.asker, error)
                    opened = []
                for delivery in opened:
                    yield delivery
                self._received.append(parcel.id)

    async def close(self) -> None:
        if self._received:
            with suppress(HalfsightError):  # those labels will come again
                await self._collect(wait=False)

    async def _change(self, rpc: Any, purpose: str, dataset: str, shared: bytes = b"") -> None:
        request = self.connection.sign(purpose, knn.check_name(dataset), shared=shared, back=b"")
        await self.connection.call(rpc, request)

    async def _with_catalogue(self, name: str, work: Callable[[Dataset], Awaitable[T]]) -> T:
        """Work from the remembered description, and again if that turns out to have changed."""
        dataset = self._described.get(name) or await self.describe(name)
        while True:
            try:
                return await work(dataset)
            except (ConflictError, InvalidInputError):
                used, dataset = dataset, await self.describe(name)
                if dataset.revision == used.revision:
                    raise

    async def _put_one(
        self, purpose: str, name: str, row: tuple[str | None, list[str], str]
    ) -> Enrolled:
        async def put(dataset: Dataset) -> Enrolled:
            upload = Upload(self.connection, purpose, name)
            upload.add_profiles(dataset, [row])
            return await self._send(upload)

        return await self._with_catalogue(name, put)

    async def _put(
        self, purpose: str, dataset: Dataset, rows: Rows, progress: Progress
    ) -> Enrolled:
        upload = Upload(self.connection, purpose, dataset.name)
        total = len(rows) if isinstance(rows, Sized) else 0
        for group in groups(rows, chunk_rows(dataset)):
            texts("users", [user for user, _, _ in group])
            await asyncio.to_thread(upload.add_profiles, dataset, group)
            progress("Splitting profiles", upload.rows, total)
        progress("Storing", 0, upload.rows)
        enrolled = await self._send(upload)
        progress("Storing", upload.rows, upload.rows)
        return enrolled

    async def _send(self, upload: Upload) -> Enrolled:
        if upload.rows:
            rpc = {
                knn.ENROLL: self._stub.Enroll,
                knn.UPDATE: self._stub.Update,
                knn.WITHDRAW: self._stub.Withdraw,
            }[upload.purpose]
            messages = [request.message for request in upload.signed()]
            await self.connection.retry(lambda: rpc(iter(messages)))
        return Enrolled(upload.rows, upload.ignored_items)

    async def _asking(
        self, k: int, method: Method | str, to_asker: bool, consumer: str | None
    ) -> Asking:
        contact = None if consumer is None else await self.lookup(consumer)
        return Asking(k, knn.method_named(method), to_asker, contact)

    async def _ask(
        self, name: str, asking: Asking, queries: list[Query]
    ) -> tuple[list[Label], int]:
        async def ask(dataset: Dataset) -> tuple[list[Label], int]:
            request, ignored = asking.sign(self.connection, dataset, queries)
            shares = await self.connection.call(self._stub.Classify, request)
            labels = open_labels(dataset, request, shares, ignored) if asking.to_asker else []
            return labels, sum(ignored)

        return await self._with_catalogue(name, ask)

    async def _stream(
        self, name: str, asking: Asking, queries: Queries, progress: Progress
    ) -> AsyncGenerator[tuple[list[Label], int]]:
        size = knn.batch_size(asking.method, (await self.describe(name)).rows)
        named = queries.items() if isinstance(queries, Mapping) else (("", q) for q in queries)
        total, done = len(queries) if isinstance(queries, Sized) else 0, 0
        unsent = groups((Query(texts("likes", likes), key) for key, likes in named), size)
        sent: deque[tuple[int, asyncio.Task[tuple[list[Label], int]]]] = deque()
        try:
            while True:
                while len(sent) < _IN_FLIGHT and (group := next(unsent, None)):
                    sent.append((len(group), asyncio.create_task(self._ask(name, asking, group))))
                if not sent:
                    return
                count, task = sent.popleft()
                reply = await task
                progress("Classifying", done := done + count, total)
                yield reply
        finally:
            for _, task in sent:
                task.cancel()
            await asyncio.gather(*(task for _, task in sent), return_exceptions=True)

    async def _collect(self, wait: bool) -> list[pb.Parcel]:
        front = pb.CollectLabels(received=self._received, wait=wait).SerializeToString()
        request = self.connection.sign(knn.COLLECT, front=front)
        reply = await self.connection.call(self._stub.Collect, request)
        self._received = []
        return list(reply.parcels)
