"""How a model enters service on two servers, either of which may stop at any point.

Both store all their shares, and only then does the SP adopt the model: that write decides. The WS
adopts it on hearing its id from the SP, in a call for the purpose or with any fetch. Until then
each keeps the model before. A model that was never adopted goes when the next run starts.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import sqlalchemy as sa

from halfsight.errors import NotFoundError
from halfsight.servers.blind.bundles import BUNDLE, Standing
from halfsight.servers.blind.tables import models, shares
from halfsight.servers.common.call import Call
from halfsight.servers.common.ledger import records
from halfsight.servers.common.ledger.records import Record

NOBODY = b""
"""The account under which the common scores are kept."""


class _State(IntEnum):
    PARTIAL = 1
    STORED = 2
    SERVING = 3
    LOST = 4  # the other server's shares are gone, but it still counts as the last release


class Owner(NamedTuple):
    """Whose scores a share is of: an account, under the key that signed its bundle."""

    account: bytes = NOBODY
    signer: bytes = b""


class Serving(NamedTuple):
    id: bytes = b""
    rows: int = 0


def serving(conn: sa.Connection) -> Serving:
    """The model in service. Its id is empty if there is none."""
    query = sa.select(models.c.id, models.c.table_rows).where(models.c.state == +_State.SERVING)
    return Serving(*(conn.execute(query).first() or ()))


def standing(conn: sa.Connection) -> Standing:
    released = sa.select(models.c.version).where(models.c.state >= +_State.SERVING)
    return Standing.read(conn, conn.scalar(released) or 0)


def begin(conn: sa.Connection, model: bytes, rows: int, version: int) -> None:
    _drop(conn, models.c.state < +_State.SERVING)
    row = {"id": model, "state": +_State.PARTIAL, "table_rows": rows, "version": version}
    conn.execute(models.insert(), row)


def keep(conn: sa.Connection, model: bytes, by_owner: Mapping[Owner, bytes]) -> None:
    """Store shares, apart from those of accounts that withdrew during the run."""
    wanted = {NOBODY, *records.get_many(conn, BUNDLE, [owner.account for owner in by_owner])}
    rows = [
        {"model": model, **owner._asdict(), "share": share}
        for owner, share in by_owner.items()
        if owner.account in wanted
    ]
    if rows:
        conn.execute(shares.insert(), rows)


def finish(conn: sa.Connection, model: bytes) -> None:
    _move(conn, model, _State.PARTIAL, _State.STORED)


def adopt(conn: sa.Connection, model: bytes) -> None:
    """Put a wholly stored model in service, in place of the one before."""
    if _move(conn, model, _State.STORED, _State.SERVING):
        _drop(conn, models.c.id != model)
    elif serving(conn).id != model:
        raise NotFoundError("that model is not in service")


def lose(conn: sa.Connection, model: bytes) -> None:
    """Take a model out of service because the other server has no shares of it."""
    if _move(conn, model, _State.SERVING, _State.LOST):
        conn.execute(shares.delete().where(shares.c.model == model))


def shares_for(conn: sa.Connection, model: bytes, call: Call) -> dict[bytes, bytes]:
    """The common share, and the caller's own if it has one, by account."""
    query = sa.select(shares.c.account, shares.c.share).where(
        shares.c.model == model,
        shares.c.account.in_([NOBODY, call.account.id]),
        shares.c.signer.in_([b"", call.signer]),
    )
    return dict(conn.execute(query).tuples().all())


def follow_bundle(conn: sa.Connection, bundle: Record) -> None:
    """An account's own scores go with its bundle."""
    if not bundle.live:
        conn.execute(shares.delete().where(shares.c.account == bundle.key))


def _move(conn: sa.Connection, model: bytes, before: _State, after: _State) -> bool:
    update = models.update().where(models.c.id == model, models.c.state == +before)
    return conn.execute(update.values(state=+after)).rowcount > 0


def _drop(conn: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    conn.execute(shares.delete().where(shares.c.model.in_(sa.select(models.c.id).where(which))))
    conn.execute(models.delete().where(which))
