"""The tables that both servers of every pair have."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa

from halfsight.errors import StorageError
from halfsight.servers.common.storage import Schema

metadata = sa.MetaData()


def _column(name: str, kind: type[sa.types.TypeEngine[Any]]) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _record_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("key", sa.LargeBinary, primary_key=True),
        _column("owner", sa.LargeBinary),
        _column("place", sa.BigInteger),
        _column("version", sa.BigInteger),
        _column("state", sa.SmallInteger),
        _column("public", sa.LargeBinary),
        _column("half", sa.LargeBinary),
    ]


# One row: whose store this is, and where its ledger stands.
head = sa.Table(
    "head",
    metadata,
    sa.Column("holder", sa.Text, primary_key=True),
    _column("name_key", sa.LargeBinary),
    _column("version", sa.BigInteger),
    _column("pending", sa.BigInteger),
)

records = sa.Table(
    "records",
    metadata,
    *_record_columns(),
    sa.Index("records_by_place", "kind", "place", "state"),
    sa.Index("records_by_version", "kind", "version"),
    sa.Index("records_by_owner", "owner", "state", "kind"),
)

# The front server's half of the one write that the back server may or may not have applied.
pending = sa.Table("pending", metadata, *_record_columns())

receipts = sa.Table(
    "receipts",
    metadata,
    sa.Column("id", sa.LargeBinary, primary_key=True),
    _column("digest", sa.LargeBinary),
    _column("time", sa.BigInteger),
    _column("version", sa.BigInteger),
    _column("reply", sa.LargeBinary),
    sa.Index("receipts_by_version", "version"),
)

# An index of the ledger's account records. On a back server every name is empty.
members = sa.Table(
    "members",
    metadata,
    sa.Column("id", sa.LargeBinary, primary_key=True),
    _column("name", sa.Text),
    _column("signing", sa.LargeBinary),
    _column("sealing", sa.LargeBinary),
    _column("rights", sa.Integer),
    _column("budget", sa.BigInteger),
    _column("revoked", sa.Boolean),
    _column("revision", sa.BigInteger),
    sa.Index("members_by_name", "name"),
    sa.Index("members_by_key", "signing"),
)

spending = sa.Table(
    "spending",
    metadata,
    sa.Column("account", sa.LargeBinary, primary_key=True),
    _column("queries", sa.BigInteger),
)

# The recent requests that `spending` counts: how often each was served, and at which version.
charges = sa.Table(
    "charges",
    metadata,
    sa.Column("id", sa.LargeBinary, primary_key=True),
    _column("digest", sa.LargeBinary),
    _column("time", sa.BigInteger),
    _column("account", sa.LargeBinary),
    _column("uses", sa.Integer),
    _column("version", sa.BigInteger),
)

SCHEMA = Schema("common", metadata, Path(__file__).parent / "migrations")


def check_holder(conn: sa.Connection, role: str, deployment: str) -> str:
    """The name that a store of this role bears. Refuses a store that bears another."""
    holder = f"{role} of deployment {deployment}"
    if (found := conn.scalar(sa.select(head.c.holder))) not in (None, holder):
        raise StorageError(f"this store belongs to {found}, not to {holder}")
    return holder
