"""What Alice stores besides the accounts and the ledger."""

from pathlib import Path

import sqlalchemy as sa

from halfsight.servers.common.storage import Schema

metadata = sa.MetaData()

# Labels that wait for their consumer. Bob's share in each is sealed to that consumer.
parcels = sa.Table(
    "parcels",
    metadata,
    sa.Column("id", sa.LargeBinary, primary_key=True),
    sa.Column("consumer", sa.LargeBinary, nullable=False),
    sa.Column("asker", sa.LargeBinary, nullable=False, index=True),
    sa.Column("time", sa.Float, nullable=False, index=True),
    sa.Column("parcel", sa.LargeBinary, nullable=False),
    sa.Index("ix_parcels_consumer", "consumer", "time"),
)

SCHEMA = Schema("alice", metadata, Path(__file__).parent / "migrations")
