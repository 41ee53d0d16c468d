"""What a server remembers of recent writes, so that it applies each once."""

import time

import sqlalchemy as sa

from halfsight.errors import ConflictError
from halfsight.servers.common.call import Call
from halfsight.servers.common.tables import charges, receipts
from halfsight.wire.signed import FRESH_SECONDS

# A request dated as far ahead as allowed stays fresh for twice FRESH_SECONDS.
_KEEP_SECONDS = 4 * FRESH_SECONDS
_FIND = sa.select(receipts.c.digest, receipts.c.reply).where(receipts.c.id == sa.bindparam("id"))
_INSERT = receipts.insert()


def find(conn: sa.Connection, call: Call) -> bytes | None:
    """The reply that this very request got before, if it has been applied."""
    row = conn.execute(_FIND, {"id": call.receipt}).first()
    if row is None:
        return None
    check_same(call, row.digest)
    return bytes(row.reply)


def check_same(call: Call, earlier_digest: bytes) -> None:
    if earlier_digest != call.digest:
        raise ConflictError("this request id was used for another request; use a new id")


def keep(conn: sa.Connection, call: Call, reply: bytes = b"", version: int = 0) -> None:
    row = {"id": call.receipt, "digest": call.digest, "time": int(time.time())}
    conn.execute(_INSERT, row | {"version": version, "reply": reply})


def withdraw(conn: sa.Connection, version: int) -> None:
    """Forget the requests of a ledger write that did not happen."""
    conn.execute(receipts.delete().where(receipts.c.version == version))


def prune(conn: sa.Connection) -> None:
    """Forget requests that are now too old to be accepted."""
    for table in (receipts, charges):
        conn.execute(table.delete().where(table.c.time < int(time.time()) - _KEEP_SECONDS))
