"""One server's shares of released models. Bundles are records in the ledger."""

from pathlib import Path

import sqlalchemy as sa

from halfsight.servers.common.storage import Schema

metadata = sa.MetaData()

models = sa.Table(
    "blind_models",
    metadata,
    sa.Column("id", sa.LargeBinary, primary_key=True),
    sa.Column("state", sa.BigInteger, nullable=False),
    sa.Column("table_rows", sa.BigInteger, nullable=False),
    # Of the ledger that it was trained on: a bundle of a later version has changed since.
    sa.Column("version", sa.BigInteger, nullable=False),
)

shares = sa.Table(
    "blind_shares",
    metadata,
    sa.Column("model", sa.LargeBinary, primary_key=True),
    sa.Column("account", sa.LargeBinary, primary_key=True, index=True),
    # The key that signed the bundle. An admin can reset an account's keys and take it over.
    sa.Column("signer", sa.LargeBinary, nullable=False),
    sa.Column("share", sa.LargeBinary, nullable=False),
)

SCHEMA = Schema("blind", metadata, Path(__file__).parent / "migrations")
