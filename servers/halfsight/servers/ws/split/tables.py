"""The WS's half of the `split` model in service, and of the newest one if that is another."""

from pathlib import Path

import sqlalchemy as sa

from halfsight.servers.common.storage import Schema

metadata = sa.MetaData()

words = sa.Table(
    "split_words",
    metadata,
    sa.Column("model", sa.LargeBinary, primary_key=True),
    sa.Column("dimensions", sa.Integer, nullable=False),
    sa.Column("indexes", sa.LargeBinary, nullable=False),
    sa.Column("vectors", sa.LargeBinary, nullable=False),
)

SCHEMA = Schema("split-ws", metadata, Path(__file__).parent / "migrations")
