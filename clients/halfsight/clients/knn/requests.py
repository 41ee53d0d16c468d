"""Turning profiles into signed requests, and label shares back into labels. No I/O."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from typing import TypeVar

from halfsight.clients.connection import Connection, Contact
from halfsight.clients.knn.values import Dataset, Delivery, Label, Likes, texts
from halfsight.crypto.keys import SecretKeys, digest
from halfsight.crypto.sealing import seal, unseal
from halfsight.errors import IntegrityError, InvalidInputError, LimitError
from halfsight.knn.profile import join_label, split_query, split_row
from halfsight.knn.shape import Method
from halfsight.mpc.prg import SEED_BYTES
from halfsight.wire import knn
from halfsight.wire.link import CHUNK_BYTES
from halfsight.wire.signed import Request, parse
from halfsight.wire.v1 import knn_pb2 as pb

T = TypeVar("T")


def groups(values: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(values)
    while group := list(islice(remaining, size)):
        yield group


def chunk_rows(dataset: Dataset) -> int:
    """How many rows to send in one request."""
    row_bytes = dataset.shape.row_bytes + SEED_BYTES + knn.ID_BYTES
    return min(knn.MAX_CHUNK_ROWS, CHUNK_BYTES // row_bytes)


class Upload:
    """The chunks of one all-or-nothing upload. A user of None is the account itself."""

    def __init__(self, connection: Connection, purpose: str, dataset: str) -> None:
        self.rows = 0
        self.ignored_items = 0
        self._connection = connection
        self.purpose = purpose
        self._dataset = dataset
        self._chunks: list[tuple[pb.RowChunk, bytes, bytes]] = []

    def add_profiles(self, dataset: Dataset, rows: Sequence[tuple[str | None, Likes, str]]) -> None:
        halves = []
        for user, likes, label in rows:
            try:
                positions, ignored = dataset.positions(likes)
                halves.append(split_row(dataset.shape, positions, dataset.class_index(label)))
            except InvalidInputError as error:
                where = "" if user is None else f"row {self.rows + len(halves) + 1:,}: "
                raise InvalidInputError(f"{where}{error}") from None
            self.ignored_items += ignored
        shares, seeds = map(b"".join, zip(*halves, strict=True))
        self.add([user for user, _, _ in rows], dataset.revision, shares, seeds)

    def add(
        self,
        users: Sequence[str | None],
        revision: bytes = b"",
        front: bytes = b"",
        back: bytes = b"",
    ) -> None:
        names = texts("users", [user for user in users if user is not None])
        target = self._dataset.encode()
        ids = b"".join(digest(b"knn/user", target, name.encode())[: knn.ID_BYTES] for name in names)
        chunk = pb.RowChunk(revision=revision, row_ids=ids, offset=self.rows)
        self._chunks.append((chunk, front, back))
        self.rows += len(users)

    def signed(self) -> list[Request]:
        self._chunks[-1][0].last = True
        return [
            self._connection.sign(
                self.purpose,
                self._dataset,
                shared=chunk.SerializeToString(),
                front=front,
                back=back,
            )
            for chunk, front, back in self._chunks
        ]


@dataclass(frozen=True)
class Query:
    likes: list[str]
    reference: str


@dataclass(frozen=True)
class Asking:
    """How some queries are to be answered, and for whom."""

    k: int
    method: Method
    to_asker: bool
    consumer: Contact | None

    def sign(
        self, connection: Connection, dataset: Dataset, queries: Sequence[Query]
    ) -> tuple[Request, list[int]]:
        """The request, and each query's count of items outside the catalogue."""
        if not isinstance(self.k, Integral) or abs(self.k) >= 2**63:  # the servers judge the rest
            raise InvalidInputError(f"k must be a whole number up to the row count, not {self.k!r}")
        found = [dataset.positions(query.likes) for query in queries]
        halves = [split_query(dataset.shape, positions) for positions, _ in found]
        shares, seeds = map(b"".join, zip(*halves, strict=True))
        question = pb.Question(
            revision=dataset.revision,
            queries=len(queries),
            k=self.k,
            method=self.method,
            to_asker=self.to_asker,
        )
        front = pb.QueryShares(shares=shares)
        if self.consumer:
            question.consumer, question.consumer_key = self.consumer.id, self.consumer.keys.sealing
            front.references = _seal_references(self.consumer, queries)
        request = connection.sign(
            knn.CLASSIFY,
            dataset.name,
            shared=question.SerializeToString(),
            front=front.SerializeToString(),
            back=seeds,
        )
        return request, [ignored for _, ignored in found]


def open_labels(
    dataset: Dataset, request: Request, shares: pb.LabelShares, ignored: list[int]
) -> list[Label]:
    names = _join(dataset.classes, shares.front, request.open(shares.back))
    if len(names) != len(ignored):
        raise IntegrityError("the reply does not have one label for each query")
    labels = list(map(Label, names))
    for label, count in zip(labels, ignored, strict=True):
        label.ignored_items = count
    return labels


def open_parcel(keys: SecretKeys, parcel: pb.Parcel) -> list[Delivery]:
    if parcel.version != knn.VERSION:
        raise IntegrityError("the parcel has an unknown version")
    context = knn.labels_context(parcel.id, parcel.dataset)
    labels = _join(
        parcel.classes, parcel.labels.front, unseal(keys.sealing, context, parcel.labels.back)
    )
    opened = unseal(keys.sealing, knn.REFERENCES_CONTEXT, parcel.references)
    references = parse(pb.References, opened).references
    if len(references) != len(labels):
        raise IntegrityError("the parcel does not have one reference for each label")
    return [
        Delivery(f"{parcel.id.hex()}-{index}", parcel.asker, parcel.dataset, reference, label)
        for index, (reference, label) in enumerate(zip(references, labels, strict=True))
    ]


def _seal_references(consumer: Contact, queries: Sequence[Query]) -> bytes:
    references = texts("references", [query.reference for query in queries])
    if max(map(len, references)) > knn.MAX_REFERENCE_CHARACTERS:
        raise LimitError(f"a reference may have {knn.MAX_REFERENCE_CHARACTERS} characters")
    plain = pb.References(references=references).SerializeToString()
    return seal(consumer.keys.sealing, knn.REFERENCES_CONTEXT, plain)


def _join(classes: Sequence[str], front: bytes, back: bytes) -> list[str]:
    indexes = list(map(join_label, front, back))
    if len(front) != len(back) or max(indexes, default=0) >= len(classes):
        raise IntegrityError("the two servers' shares do not make a label")
    return [classes[index] for index in indexes]
