"""What the SP stores for `split`: samples, the popular words, and its half of the model."""

from pathlib import Path

import sqlalchemy as sa

from halfsight.servers.common.storage import Schema

metadata = sa.MetaData()

# Named values: see `store`.
state = sa.Table(
    "split_state",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.LargeBinary, nullable=False),
)

samples = sa.Table(
    "split_samples",
    metadata,
    sa.Column("account", sa.LargeBinary, primary_key=True),
    sa.Column("form", sa.Text, nullable=False),
    sa.Column("submitted_ns", sa.BigInteger, nullable=False),
    sa.Column("samples", sa.LargeBinary, nullable=False),
)

# Of the model in service. A vector that the account does not have is empty.
vectors = sa.Table(
    "split_vectors",
    metadata,
    sa.Column("account", sa.LargeBinary, primary_key=True),
    sa.Column("reader", sa.LargeBinary, nullable=False),
    sa.Column("publisher", sa.LargeBinary, nullable=False),
)

SCHEMA = Schema("split-sp", metadata, Path(__file__).parent / "migrations")
