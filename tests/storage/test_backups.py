"""Backups and moves keep every row, and refuse what would lose data."""

import os

import pytest
import sqlalchemy as sa

from halfsight.errors import ConflictError, StorageError
from halfsight.servers.common import backups, tables
from halfsight.servers.common.config import Config
from halfsight.servers.common.home import Home
from halfsight.servers.common.storage import Database, Schema, engine, upsert
from halfsight.servers.common.storage.transfer import copy_store
from halfsight.servers.sp.tables import SCHEMA as SP

VALUES = {bytes: b"\0\xff", str: "é 007", int: 7, bool: True, float: 0.1}


def home_of(folder, url, role="sp"):
    address = "127.0.0.1:1"
    return Home(
        folder, Config(deployment="d", role=role, address=address, listen=address, database=url)
    )


def fill(conn):
    """One row in every table."""
    for schema in (tables.SCHEMA, SP):
        for table in schema.metadata.sorted_tables:
            row = {column.name: VALUES[column.type.python_type] for column in table.c}
            holder = {"holder": "sp of deployment d"} if table is tables.head else {}
            conn.execute(table.insert(), row | holder)


def dump(conn):
    every = [*tables.metadata.sorted_tables, *SP.metadata.sorted_tables]
    return {table.name: conn.execute(table.select()).all() for table in every}


async def test_a_backup_of_a_running_store_restores_every_row(database_url, tmp_path):
    home, file = home_of(tmp_path, database_url), tmp_path / "backup"
    db = await Database.open(database_url, tables.SCHEMA, SP)
    await db.write(fill)
    before = await db.read(dump)
    backups.backup(home, file)
    assert file.stat().st_mode & 0o777 == 0o600
    await db.write(lambda conn: upsert(conn, tables.spending, [{"account": b"x", "queries": 1}]))

    with pytest.raises(ConflictError, match="exists"):
        backups.backup(home, file)
    with pytest.raises(StorageError, match="stop it first"):
        backups.restore(home, file, replace=True)
    await db.close()
    with pytest.raises(ConflictError, match="--replace"):
        backups.restore(home, file)
    with pytest.raises(StorageError, match="belongs to sp"):
        backups.restore(home_of(tmp_path, None, "ws"), file)

    saved = file.read_bytes()
    backups.restore(home, file, replace=True)
    assert file.read_bytes() == saved
    assert backups.inspect_store(home).keys() == {"common", "sp"}
    db = await Database.open(database_url, tables.SCHEMA, SP)
    assert await db.read(dump) == before
    await db.close()


@pytest.mark.parametrize("damage", ["absent", "empty", "noise", "cut"])
async def test_a_bad_backup_leaves_the_store_as_it_was(damage, tmp_path):
    home, file = home_of(tmp_path, None), tmp_path / "backup"
    db = await Database.open(home.database_url, tables.SCHEMA, SP)
    await db.write(fill)
    await db.close()
    before = (tmp_path / "sp.db").read_bytes()
    if damage != "absent":
        file.write_bytes({"empty": b"", "noise": os.urandom(9000), "cut": before[:-9000]}[damage])
    with pytest.raises(StorageError):
        backups.restore(home, file, replace=True)
    assert (tmp_path / "sp.db").read_bytes() == before


async def test_serial_numbers_go_on_from_the_copied_rows(postgres, tmp_path):
    table = sa.Table("t", sa.MetaData(), sa.Column("id", sa.Integer, primary_key=True))
    (tmp_path / "0001_t.py").write_text(
        "import sqlalchemy as sa\nfrom alembic import op\nrevision, down_revision = '0001', None\n"
        "def upgrade(): op.create_table('t', sa.Column('id', sa.Integer, primary_key=True))"
    )
    schema = Schema("t", table.metadata, tmp_path)
    db = await Database.open(f"sqlite:///{tmp_path}/s.db", schema)
    await db.write(lambda conn: conn.execute(table.insert(), [{"id": n} for n in range(1, 500)]))
    with engine.create_engine(engine.parse_url(postgres.new_url())).connect() as target:
        await db.read(lambda source: copy_store(source, target, [schema]))
        assert target.execute(table.insert()).inserted_primary_key == (500,)
    await db.close()
