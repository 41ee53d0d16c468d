"""Finding an account."""

from typing import Any

import sqlalchemy as sa

from halfsight.crypto.keys import PublicKeys, digest
from halfsight.errors import NotFoundError
from halfsight.servers.common.call import Member
from halfsight.servers.common.tables import members
from halfsight.wire.names import account_name
from halfsight.wire.rights import Right

_BY = {
    column: members.select().where(members.c[column] == sa.bindparam("value"))
    for column in ("id", "name", "signing")
}


def account_id(first_signing_key: bytes) -> bytes:
    return digest(b"halfsight/1/account", first_signing_key)[:16]


def by_id(conn: sa.Connection, account: bytes) -> Member | None:
    return _find(conn, "id", account)


def by_key(conn: sa.Connection, signing_key: bytes) -> Member | None:
    return _find(conn, "signing", signing_key)


def by_name(conn: sa.Connection, name: str) -> Member:
    if member := _find(conn, "name", account_name(name)):
        return member
    raise NotFoundError(f"there is no account named {name!r}")


def is_taken(conn: sa.Connection, name: str) -> bool:
    return _find(conn, "name", name) is not None


def page(conn: sa.Connection, after: str, limit: int) -> list[Member]:
    query = members.select().where(members.c.name > after).order_by(members.c.name).limit(limit)
    return [_member(row) for row in conn.execute(query)]


def _find(conn: sa.Connection, column: str, value: str | bytes) -> Member | None:
    row = conn.execute(_BY[column], {"value": value}).first()
    return _member(row) if row else None


def _member(row: Any) -> Member:
    account, name, signing, sealing, rights, budget, revoked, revision = row
    keys = PublicKeys(signing, sealing)
    return Member(account, name, keys, Right(rights), budget, revoked, revision)
