"""How data sets lie in the ledger.

A data set is one public record. Each row is a record in two halves: Alice's XOR share, and the
seed of Bob's. A row keeps the width that it was enrolled with, and is widened as it is read.
"""

import struct
from dataclasses import dataclass
from enum import Enum

import sqlalchemy as sa

from halfsight.errors import ConflictError, NotFoundError, StorageError
from halfsight.knn.profile import expand, widen
from halfsight.knn.shape import Shape
from halfsight.mpc.prg import SEED_BYTES
from halfsight.servers.common.ledger import records
from halfsight.servers.common.ledger.records import Record
from halfsight.wire import knn
from halfsight.wire.v1.knn_pb2 import DatasetDefinition

DATASET = "dataset"
_ROW_HEADER = struct.Struct("<BH")  # format version, catalogue size at enrolment


class Half(Enum):
    """The form in which a server is sent its XOR shares."""

    SHARE = "shares"  # Alice's
    SEED = "seeds"  # Bob's

    def cut(self, part: bytes, count: int, size: int) -> list[bytes]:
        """Take from a request the halves of `count` values of `size` bytes."""
        return knn.pieces(part, count, size if self is Half.SHARE else SEED_BYTES, self.value)

    def share(self, half: bytes, size: int) -> bytes:
        return half if self is Half.SHARE else expand(half, size)


@dataclass(frozen=True)
class Dataset:
    name: str
    definition: DatasetDefinition
    revision: bytes
    shape: Shape

    @classmethod
    def of(cls, record: Record) -> "Dataset":
        definition = DatasetDefinition.FromString(record.public)
        revision = knn.revision_of(record.public)
        return cls(record.key.decode(), definition, revision, knn.shape_of(definition))

    def check_revision(self, revision: bytes) -> None:
        if revision != self.revision:
            raise ConflictError(
                f"the catalogue of {self.name!r} has changed since this request was made; "
                "send it again"
            )

    def row_header(self) -> bytes:
        return _ROW_HEADER.pack(knn.VERSION, self.shape.items)

    def row_share(self, record: Record, half: Half) -> bytes:
        """This server's share of a stored row, at the catalogue's present width."""
        version, items = _ROW_HEADER.unpack(record.public)
        if version != knn.VERSION:
            raise StorageError(f"a row of {self.name!r} is in a format that this version lacks")
        # A seed expands to the same leading bytes at any width.
        share = half.share(record.half, self.shape.row_bytes)
        return share if items == self.shape.items else widen(share, items, self.shape)


def row_kind(dataset: str) -> str:
    return f"row:{dataset}"


def no_dataset(name: str) -> NotFoundError:
    return NotFoundError(
        f"there is no data set {name[:80]!r}; `halfsight knn list` shows those that exist"
    )


def dataset_record(conn: sa.Connection, name: str) -> Record:
    record = records.get(conn, DATASET, name.encode())
    if record is None:
        raise no_dataset(name)
    return record


def row_count(conn: sa.Connection, dataset: str) -> int:
    return records.count(conn, row_kind(dataset))
