"""The ledger's records, the changes that a plan may ask for, and how to read them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import sqlalchemy as sa

from halfsight.servers.common.storage import batches
from halfsight.servers.common.tables import head, records


class State(IntEnum):
    WHOLE = 1  # both servers keep all of it
    HALVED = 2
    DELETED = 3
    LOST = 4  # one server's half was lost in a restore


class Record(NamedTuple):
    """Both servers agree on everything but `half`. An update keeps the place."""

    kind: str
    key: bytes
    owner: bytes
    place: int
    version: int
    state: int
    public: bytes
    half: bytes

    @property
    def live(self) -> bool:
        return self.state <= State.HALVED

    def __repr__(self) -> str:
        return f"Record({self.kind!r}, {self.key.hex()}, {State(self.state).name})"


class Put(NamedTuple):
    """Create or replace a record. The key outlives its deletion, so it should say nothing."""

    kind: str
    key: bytes
    owner: bytes = b""
    public: bytes = b""
    half: bytes | None = None

    def __repr__(self) -> str:
        return f"Put({self.kind!r}, {self.key.hex()})"


class Delete(NamedTuple):
    kind: str
    key: bytes


class DeleteKind(NamedTuple):
    kind: str


class DeleteOwned(NamedTuple):
    owner: bytes


Change = Put | Delete | DeleteKind | DeleteOwned

_LIVE = records.c.state.in_([sa.literal_column(f"{s:d}") for s in (State.WHOLE, State.HALVED)])
_OF_KIND = records.c.kind == sa.bindparam("kind")
_BY_KEYS = records.select().where(_OF_KIND, records.c.key.in_(sa.bindparam("keys", expanding=True)))
_VERSION = sa.select(head.c.version)


def version(conn: sa.Connection) -> int:
    """The version of the last write that this snapshot holds."""
    return int(conn.execute(_VERSION).scalar_one())


def find(conn: sa.Connection, kind: str, keys: Sequence[bytes]) -> dict[bytes, Record]:
    """The records with these keys, in any state."""
    found = {}
    for batch in batches(keys):
        for row in conn.execute(_BY_KEYS, {"kind": kind, "keys": batch}).all():
            found[row[1]] = Record._make(row)
    return found


def get_many(conn: sa.Connection, kind: str, keys: Sequence[bytes]) -> dict[bytes, Record]:
    return {key: record for key, record in find(conn, kind, keys).items() if record.live}


def get(conn: sa.Connection, kind: str, key: bytes) -> Record | None:
    return get_many(conn, kind, [key]).get(key)


def scan(
    conn: sa.Connection, kind: str, *, halves: bool = True, after: int = 0, limit: int | None = None
) -> list[Record]:
    """The live records whose place is past `after`, in order of place."""
    query = select(halves).where(records.c.kind == kind, records.c.place > after, _LIVE)
    return fetch(conn, query.order_by(records.c.place).limit(limit))


def changed(conn: sa.Connection, kind: str, since: int, *, halves: bool = True) -> list[Record]:
    """The records written, deleted or lost after a version, in order of place."""
    query = select(halves).where(records.c.kind == kind, records.c.version > since)
    return sorted(fetch(conn, query), key=lambda record: record.place)


def count(conn: sa.Connection, kind: str, owner: bytes | None = None) -> int:
    query = sa.select(sa.func.count()).where(records.c.kind == kind, _LIVE)
    return conn.execute(
        query if owner is None else query.where(records.c.owner == owner)
    ).scalar_one()


def lost(conn: sa.Connection, owner: bytes, limit: int) -> tuple[list[Record], int]:
    """Some of an account's lost uploads, and how many there are."""
    theirs = (records.c.owner == owner, records.c.state == State.LOST.value)
    some = fetch(conn, records.select().where(*theirs).limit(limit))
    return some, conn.execute(sa.select(sa.func.count()).where(*theirs)).scalar_one()


def fetch(conn: sa.Connection, query: sa.Executable) -> list[Record]:
    return list(map(Record._make, conn.execute(query).all()))


def select(halves: bool) -> "sa.Select[*tuple[object, ...]]":
    """A query for whole records, or for records with empty halves."""
    columns = list(records.c)
    return sa.select(*columns[:-1], columns[-1] if halves else sa.literal(b"", sa.LargeBinary))
