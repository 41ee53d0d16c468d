"""Comparing the two servers' records, a page at a time, after one of them was restored."""

from collections.abc import Iterable, Iterator, Sequence

import sqlalchemy as sa

from halfsight.servers.common import tables
from halfsight.servers.common.ledger import records
from halfsight.servers.common.ledger.book import Slot, lookup
from halfsight.servers.common.ledger.records import Record, State
from halfsight.wire.v1.ledger_pb2 import Entry

_PAGE_RECORDS = 5000
_PAGE_BYTES = 2**21


def page(conn: sa.Connection, after: Slot) -> list[Entry]:
    """The next records in this store's order of kinds and keys. Empty at the end."""
    slot = (tables.records.c.kind, tables.records.c.key)
    query = records.select(halves=False).where(sa.tuple_(*slot) > after).order_by(*slot)
    with conn.execute(query.limit(_PAGE_RECORDS)) as rows:
        return [to_entry(record) for record in _one_page(map(Record._make, rows))]


def absent(conn: sa.Connection, entries: Sequence[Entry]) -> list[Entry]:
    """An entry of version 0 for each of these that this store has never heard of."""
    held = lookup(conn, ((entry.kind, entry.key) for entry in entries))
    return [Entry(kind=e.kind, key=e.key) for e in entries if (e.kind, e.key) not in held]


def decide(conn: sa.Connection, theirs: Sequence[Entry], version: int) -> list[Record]:
    """Run by the back server: up to a page of the records that both servers must now store."""
    ours = lookup(conn, ((entry.kind, entry.key) for entry in theirs))
    repairs = []
    for entry in theirs:
        own = ours.get((entry.kind, entry.key))
        own_version = own.version if own else 0
        if own_version == entry.version:
            continue
        newer = own if own and own_version > entry.version else from_entry(entry)
        if newer.state == State.HALVED:
            newer = newer._replace(state=+State.LOST, public=b"", half=b"")
        repairs.append(newer._replace(version=version))
    return list(_one_page(repairs))


def to_entry(record: Record) -> Entry:
    kind, key, owner, place, version, state, public, _ = record
    return Entry(
        kind=kind, key=key, owner=owner, place=place, version=version, state=state, public=public
    )


def from_entry(e: Entry) -> Record:
    return Record(e.kind, e.key, e.owner, e.place, e.version, e.state, e.public, b"")


def _one_page(candidates: Iterable[Record]) -> Iterator[Record]:
    size = 0
    for record in candidates:
        yield record
        size += len(record.kind) + len(record.key) + len(record.public)
        if size > _PAGE_BYTES:
            return
