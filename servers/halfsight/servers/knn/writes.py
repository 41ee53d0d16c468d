"""Every change to a data set, as a plan that each server checks and applies for itself."""

from dataclasses import dataclass

import sqlalchemy as sa

from halfsight.crypto.keys import digest
from halfsight.errors import ConflictError, LimitError, NotFoundError
from halfsight.servers.common.call import Call
from halfsight.servers.common.ledger import records
from halfsight.servers.common.ledger.book import Plan
from halfsight.servers.common.ledger.records import Change, Delete, DeleteKind, Put, State
from halfsight.servers.knn.config import KnnSection
from halfsight.servers.knn.stored import (
    DATASET,
    Dataset,
    Half,
    dataset_record,
    row_count,
    row_kind,
)
from halfsight.wire import knn
from halfsight.wire.rights import Right
from halfsight.wire.signed import parse
from halfsight.wire.v1.knn_pb2 import DatasetDefinition, NewItems, RowChunk


def row_ids(chunk: RowChunk) -> list[bytes]:
    """The ids of a chunk's rows. An account's own row has the empty one."""
    count = len(chunk.row_ids) // knn.ID_BYTES
    if count > knn.MAX_CHUNK_ROWS:
        raise LimitError(f"a chunk has {count:,} rows and the limit is {knn.MAX_CHUNK_ROWS:,}")
    return knn.pieces(chunk.row_ids, count, knn.ID_BYTES, "row ids") or [b""]


def _row_keys(call: Call, chunk: RowChunk) -> list[bytes]:
    """Keys depend on the account, so that it can reach no row but its own."""
    return [digest(b"knn/row", call.account.id, row)[: knn.ID_BYTES] for row in row_ids(chunk)]


@dataclass(frozen=True)
class Writes:
    half: Half
    limits: KnnSection

    def plans(self) -> dict[str, Plan]:
        """The plan for each purpose. A plan checks the caller's rights itself."""
        return {
            knn.CREATE: self._create,
            knn.ADD_ITEMS: self._add_items,
            knn.DELETE: self._delete,
            knn.ENROLL: self._enroll,
            knn.UPDATE: self._update,
            knn.WITHDRAW: self._withdraw,
        }

    def _check_size(self, rows: int, items: int) -> None:
        most = min(self.limits.max_rows, self.limits.max_cells // items)
        if rows > most:
            raise LimitError(
                f"a data set of {items:,} items may have {most:,} rows, and this makes {rows:,}; "
                "the operators can raise max_rows and max_cells"
            )

    def _create(self, conn: sa.Connection, call: Call) -> list[Change]:
        call.require(Right.ADMIN)
        name = knn.check_name(call.target)
        knn.check_definition(parse(DatasetDefinition, call.shared))
        if records.get(conn, DATASET, name.encode()):
            raise ConflictError(f"the data set {name!r} exists already; choose another name")
        if records.count(conn, DATASET) >= self.limits.max_datasets:
            raise LimitError(
                f"the limit is {self.limits.max_datasets:,} data sets; delete one first"
            )
        return [Put(DATASET, name.encode(), public=call.shared)]

    def _add_items(self, conn: sa.Connection, call: Call) -> list[Change]:
        call.require(Right.ADMIN)
        record = dataset_record(conn, call.target)
        definition = Dataset.of(record).definition
        known = set(definition.items)
        offered = dict.fromkeys(parse(NewItems, call.shared).items)
        definition.items.extend(item for item in offered if item not in known)
        knn.check_definition(definition)
        self._check_size(row_count(conn, call.target), len(definition.items))
        return [Put(DATASET, record.key, public=definition.SerializeToString(deterministic=True))]

    def _delete(self, conn: sa.Connection, call: Call) -> list[Change]:
        call.require(Right.ADMIN)
        record = dataset_record(conn, call.target)
        return [DeleteKind(row_kind(call.target)), Delete(DATASET, record.key)]

    def _enroll(self, conn: sa.Connection, call: Call) -> list[Change]:
        dataset, chunk, keys, puts = self._rows(conn, call)
        if present := len(records.get_many(conn, row_kind(dataset.name), keys)):
            who = f"{present:,} of these users are" if chunk.row_ids else "this account is"
            raise ConflictError(f"{who} already enrolled in {dataset.name!r}; update instead")
        rows = row_count(conn, dataset.name) + chunk.offset + len(keys)
        self._check_size(rows, dataset.shape.items)
        return puts

    def _update(self, conn: sa.Connection, call: Call) -> list[Change]:
        dataset, chunk, keys, puts = self._rows(conn, call)
        present = len(records.get_many(conn, row_kind(dataset.name), keys))
        _check_enrolled(dataset.name, chunk, len(keys) - present)
        return puts

    def _withdraw(self, conn: sa.Connection, call: Call) -> list[Change]:
        """Needs no right: whoever enrolled a row may always take it back."""
        dataset_record(conn, call.target)
        chunk = parse(RowChunk, call.shared)
        keys = _row_keys(call, chunk)
        found = records.find(conn, row_kind(call.target), keys).values()
        # A row that a restore lost can be withdrawn too, which ends the notices about it.
        present = sum(record.state != State.DELETED for record in found)
        _check_enrolled(call.target, chunk, len(keys) - present)
        return [Delete(row_kind(call.target), key) for key in keys]

    def _rows(
        self, conn: sa.Connection, call: Call
    ) -> tuple[Dataset, RowChunk, list[bytes], list[Change]]:
        chunk = parse(RowChunk, call.shared)
        if Right.BULK not in call.account.rights:
            call.require(Right.BULK if chunk.row_ids else Right.ENROL)
        dataset = Dataset.of(dataset_record(conn, call.target))
        dataset.check_revision(chunk.revision)
        keys = _row_keys(call, chunk)
        halves = self.half.cut(call.part, len(keys), dataset.shape.row_bytes)
        kind, header = row_kind(dataset.name), dataset.row_header()
        puts: list[Change] = [
            Put(kind, key, call.account.id, header, half)
            for key, half in zip(keys, halves, strict=True)
        ]
        return dataset, chunk, keys, puts


def _check_enrolled(dataset: str, chunk: RowChunk, absent: int) -> None:
    if absent:
        who = f"{absent:,} of these users are" if chunk.row_ids else "this account is"
        raise NotFoundError(f"{who} not enrolled in {dataset!r}")
