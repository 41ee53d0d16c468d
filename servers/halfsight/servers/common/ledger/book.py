"""What the two sides of the ledger share: turning changes into records, and storing them."""

import hashlib
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import sqlalchemy as sa

from halfsight.servers.common import tables
from halfsight.servers.common.call import Call
from halfsight.servers.common.ledger import records
from halfsight.servers.common.ledger.records import (
    Change,
    Delete,
    DeleteKind,
    Put,
    Record,
    State,
)
from halfsight.servers.common.storage import Database, upsert_tuples

Plan = Callable[[sa.Connection, Call], Sequence[Change]]
"""Check a call against the state before the write, and say what it changes. Raise to refuse."""

Hook = Callable[[sa.Connection, Record], None]
Slot = tuple[str, bytes]


class Book:
    """One server's copy of the ledger."""

    def __init__(self, db: Database, version: int) -> None:
        self.db = db
        self.version = version
        self._hooks: defaultdict[str, list[Hook]] = defaultdict(list)
        self._watchers: list[Callable[[], None]] = []

    def on_record(self, kind: str, hook: Hook) -> None:
        """Run `hook` in the transaction that writes, deletes or repairs a record of this kind."""
        self._hooks[kind].append(hook)

    def watch(self, watcher: Callable[[], None]) -> None:
        """Call `watcher` on the event loop whenever `version` has moved."""
        self._watchers.append(watcher)

    def store(self, conn: sa.Connection, written: Sequence[Record]) -> None:
        upsert_tuples(conn, tables.records, written)
        for record in written:
            for hook in self._hooks.get(record.kind, ()):
                hook(conn, record)

    def moved(self, version: int) -> None:
        if version != self.version:
            self.version = version
            for watcher in self._watchers:
                watcher()


def set_version(conn: sa.Connection, version: int) -> None:
    conn.execute(tables.head.update(), {"version": version, "pending": 0})


def lookup(conn: sa.Connection, slots: Iterable[Slot]) -> dict[Slot, Record]:
    keys = defaultdict(list)
    for kind, key in slots:
        keys[kind].append(key)
    return {
        (kind, key): record
        for kind in keys
        for key, record in records.find(conn, kind, keys[kind]).items()
    }


def resolve(
    conn: sa.Connection, changes: Sequence[Change], version: int
) -> tuple[list[Record], bool]:
    """The records that the changes leave, and whether any replaces an older one.

    New records take the places just below `version`, which must have room for them.
    """
    before = lookup(conn, ((c.kind, c.key) for c in changes if isinstance(c, Put | Delete)))
    after: dict[Slot, Record] = {}
    replaces = bool(before)
    for place, change in enumerate(changes, version - len(changes)):
        if isinstance(change, Put):
            kind, key, owner, public, half = change
            old = after.get((kind, key)) or before.get((kind, key))
            state = State.WHOLE if half is None else State.HALVED
            kept = old.place if old and old.live else place
            after[kind, key] = Record(kind, key, owner, kept, version, +state, public, half or b"")
            continue
        for old in _doomed(conn, change, before, after):
            replaces = True
            after[old.kind, old.key] = old._replace(
                owner=b"", version=version, state=+State.DELETED, public=b"", half=b""
            )
    return [after[slot] for slot in sorted(after)], replaces


def _doomed(
    conn: sa.Connection, change: Change, before: dict[Slot, Record], after: dict[Slot, Record]
) -> list[Record]:
    """What a deletion covers, among the stored records and those of the same write."""
    if isinstance(change, Delete):
        old = after.get(change) or before.get(change)
        return [old] if old and old.state != State.DELETED else []
    field = "kind" if isinstance(change, DeleteKind) else "owner"
    query = records.select(halves=False).where(tables.records.c[field] == change[0])
    now = {(record.kind, record.key): record for record in records.fetch(conn, query)}
    return [
        record
        for record in (now | after).values()
        if getattr(record, field) == change[0] and record.state != State.DELETED
    ]


def outline(written: Sequence[Record]) -> bytes:
    """A digest of all that the two servers must agree on."""
    state = hashlib.sha256()
    for kind, key, owner, place, _, code, public, _ in written:
        fields = (kind.encode(), key, owner, public)
        state.update(struct.pack(">6q", place, code, *map(len, fields)) + b"".join(fields))
    return state.digest()
