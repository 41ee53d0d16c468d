"""Create the `alice` tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "parcels",
        sa.Column("id", sa.LargeBinary(), nullable=False),
        sa.Column("consumer", sa.LargeBinary(), nullable=False),
        sa.Column("asker", sa.LargeBinary(), nullable=False),
        sa.Column("time", sa.Float(), nullable=False),
        sa.Column("parcel", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_parcels_asker"), "parcels", ["asker"], unique=False)
    op.create_index("ix_parcels_consumer", "parcels", ["consumer", "time"], unique=False)
    op.create_index(op.f("ix_parcels_time"), "parcels", ["time"], unique=False)
