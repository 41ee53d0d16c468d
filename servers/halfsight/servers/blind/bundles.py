"""Bundles and the table's size, as records in the ledger. Each server checks every write itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from halfsight.errors import ConflictError, InvalidInputError, NotReadyError
from halfsight.feed.blind import bundle
from halfsight.feed.blind.layout import MAX_ROWS, MIN_ROWS, check_rows
from halfsight.feed.blind.settings import MIN_CHANGED, STEP_USERS
from halfsight.servers.common import tables
from halfsight.servers.common.call import Call
from halfsight.servers.common.ledger import records
from halfsight.servers.common.ledger.records import Change, Delete, Put, Record, State
from halfsight.wire.rights import Right
from halfsight.wire.signed import parse
from halfsight.wire.v1.blind_pb2 import BlindTable

BUNDLE = "bundle"
_TABLE = "table", b"blind"
_MARK_BYTES = 4  # of the rows, with which each record's public part starts


@dataclass(frozen=True)
class Writes:
    """The ledger's plans for server `index`: 0 for the SP, 1 for the WS."""

    index: int
    has_dealer: bool

    def upload(self, conn: sa.Connection, call: Call) -> Sequence[Change]:
        self.require_dealer()
        built, rows = bundle.check(call.shared, call.part, self.index).rows, table_rows(conn)
        if built != rows:
            raise ConflictError(f"the table has {rows:,} rows, not {built:,}; rebuild the bundle")
        account, public = call.account.id, _mark(rows) + call.signer
        return [Put(BUNDLE, account, account, public, call.shared + call.part)]

    def withdraw(self, conn: sa.Connection, call: Call) -> Sequence[Change]:
        return [Delete(BUNDLE, call.account.id)]

    def set_table(self, conn: sa.Connection, call: Call) -> Sequence[Change]:
        call.require(Right.ADMIN)
        check_rows(rows := parse(BlindTable, call.shared).rows)
        now = table_rows(conn)
        # Rebuilt bundles count as changed, so small steps would release the same data often.
        if rows != now and rows < min(2 * now, MAX_ROWS) and records.count(conn, BUNDLE):
            raise InvalidInputError(
                f"a table in use can only grow, to twice its {now:,} rows or more, "
                f"or to the limit of {MAX_ROWS:,}"
            )
        return [Put(*_TABLE, public=_mark(rows))]

    def require_dealer(self) -> None:
        if not self.has_dealer:
            raise NotReadyError(
                "`blind` training needs a dealer, and this deployment has none; "
                "timelines are ranked on the device alone"
            )


@dataclass(frozen=True)
class Standing:
    """The bundles on hand."""

    rows: int
    bundles: int
    outdated: int
    """Built for a smaller table."""
    changed: int
    """Of `bundles`, those that are new or changed since the last release."""

    @classmethod
    def read(cls, conn: sa.Connection, released: int) -> "Standing":
        """`released` is the version of the ledger that the last release was trained on."""
        rows, columns = table_rows(conn), tables.records.c
        mark = sa.func.substr(columns.public, 1, _MARK_BYTES, type_=sa.LargeBinary)
        current = sa.select(sa.func.count()).where(
            columns.kind == BUNDLE, columns.state == +State.HALVED, mark == _mark(rows)
        )
        bundles = conn.execute(current).scalar_one()
        changed = conn.execute(current.where(columns.version > released)).scalar_one()
        return cls(rows, bundles, records.count(conn, BUNDLE) - bundles, changed)

    @property
    def needed(self) -> int:
        return max(MIN_CHANGED - self.changed, 0)

    def require_release(self) -> None:
        """Two releases that differ by few bundles would show what is in those."""
        if self.needed:
            raise NotReadyError(
                f"a release needs {MIN_CHANGED} bundles that are new or changed since the last; "
                f"train again after {self.needed} more"
            )


def table_rows(conn: sa.Connection) -> int:
    """The rows that bundles are to be built for."""
    record = records.get(conn, *_TABLE)
    return int.from_bytes(record.public) if record else MIN_ROWS


def has_bundle(conn: sa.Connection, account: bytes, rows: int) -> bool:
    record = records.get(conn, BUNDLE, account)
    return record is not None and record.public.startswith(_mark(rows))


def scan(conn: sa.Connection, rows: int) -> Iterator[Record]:
    """The bundles for this table, in the order that both servers have."""
    after = 0
    while page := records.scan(conn, BUNDLE, after=after, limit=STEP_USERS):
        yield from (record for record in page if record.public.startswith(_mark(rows)))
        after = page[-1].place


def uploader(bundle: Record) -> bytes:
    """The key that signed a bundle."""
    return bundle.public[_MARK_BYTES:]


def _mark(rows: int) -> bytes:
    return rows.to_bytes(_MARK_BYTES)
