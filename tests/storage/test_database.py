"""One contract for both databases, then what only SQLite's files can show."""

import asyncio
import shutil
import subprocess
import sys
import threading

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from halfsight.errors import StorageError
from halfsight.servers.common import tables
from halfsight.servers.common.backups import all_schemas
from halfsight.servers.common.storage import Database, Schema, engine, upsert
from halfsight.servers.common.storage.schema import migrate
from halfsight.servers.common.tables import SCHEMA, spending

LATER = """
import sqlalchemy as sa
from alembic import op

revision = "9999"
down_revision = "{}"

def upgrade():
    op.add_column("spending", sa.Column("note", sa.Text))
    {}
"""


@pytest.fixture
async def db(database_url):
    database = await Database.open(database_url, SCHEMA)
    yield database
    await database.close()


only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def put(account, queries=0):
    return lambda conn: upsert(conn, spending, [{"account": account, "queries": queries}])


def counts(conn):
    return dict(conn.execute(spending.select()).all())


def later_schema(tmp_path, last_step="pass"):
    folder = shutil.copytree(SCHEMA.migrations, tmp_path / "later", dirs_exist_ok=True)
    (folder / "9999_note.py").write_text(LATER.format(SCHEMA.revisions[-1], last_step))
    return Schema(SCHEMA.name, SCHEMA.metadata, folder)


async def test_a_write_is_whole_or_absent_and_outlasts_a_restart(db, database_url):
    def fail(conn):
        put(b"b")(conn)
        raise KeyError

    await db.write(put(b"a", 1))
    await db.write(put(b"a", 2**62), flush=False)
    with pytest.raises(KeyError):
        await db.write(fail)
    await db.close()
    again = await Database.open(database_url, SCHEMA)
    assert await again.read(counts) == {b"a": 2**62}
    await again.close()


async def test_a_read_sees_one_snapshot_while_writes_go_on(db):
    began, written = threading.Event(), threading.Event()

    def twice(conn):
        first = counts(conn)
        began.set()
        written.wait(10)
        return first, counts(conn)

    reading = asyncio.create_task(db.read(twice))
    await asyncio.to_thread(began.wait, 10)
    await db.write(put(b"a"))
    written.set()
    assert await reading == ({}, {})


async def test_an_older_store_is_migrated_and_a_newer_one_refused(db, database_url, tmp_path):
    await db.write(put(b"a", 1))
    await db.close()
    with pytest.raises(ZeroDivisionError):
        await Database.open(database_url, later_schema(tmp_path, "1 / 0"))
    await (await Database.open(database_url, SCHEMA)).close()

    later = await Database.open(database_url, later_schema(tmp_path))
    query = sa.text("SELECT queries, note FROM spending")
    assert await later.read(lambda conn: conn.execute(query).all()) == [(1, None)]
    await later.close()
    with pytest.raises(StorageError, match=r"version 9999.*upgrade Halfsight"):
        await Database.open(database_url, SCHEMA)


async def test_another_roles_store_is_refused(db, database_url):
    row = {"holder": "bob of deployment d", "name_key": b"", "version": 0, "pending": 0}
    await db.write(lambda conn: upsert(conn, tables.head, [row]))
    with pytest.raises(StorageError, match="belongs to bob"):
        await db.read(lambda conn: tables.check_holder(conn, "alice", "d"))
    await db.close()
    with pytest.raises(StorageError, match="its own database"):
        await Database.open(database_url)


def test_migrations_make_the_declared_tables(database_url):
    with engine.create_engine(engine.parse_url(database_url)).connect() as conn:
        for schema in all_schemas():
            migrate(conn, schema)
            options = {"version_table": schema.version_table.name, "compare_server_default": True}
            found = compare_metadata(
                MigrationContext.configure(conn, opts=options), schema.metadata
            )
            assert found == [], schema.name
            for table in schema.metadata.tables.values():
                key = sa.inspect(conn).get_pk_constraint(table.name)["constrained_columns"]
                assert key == [column.name for column in table.primary_key]
            schema.metadata.drop_all(conn)
            schema.version_table.drop(conn)


async def test_replicas_take_turns(postgres):
    url = postgres.new_url()
    replicas = await asyncio.gather(*(Database.open(url, SCHEMA) for _ in range(2)))

    def add_one(conn):
        put(b"in one write", counts(conn).get(b"in one write", 0) + 1)(conn)

    async def work(db):
        await db.write(add_one)
        async with db.exclusive("job"):
            await db.write(put(b"locked", (await db.read(counts)).get(b"locked", 0) + 1))

    await asyncio.gather(*map(work, replicas * 10))
    assert await replicas[0].read(counts) == {b"in one write": 20, b"locked": 20}
    for db in replicas:
        await db.close()


async def test_a_dropped_connection_fails_clearly_and_comes_back(postgres):
    db = await Database.open(postgres.new_url(), SCHEMA)
    with postgres.connect() as conn:
        query = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"
        conn.execute(query, [db.url.database])
    with pytest.raises(StorageError):
        await db.write(put(b"a"))
    await db.write(put(b"b"))
    assert await db.read(counts) == {b"b": 0}
    await db.close()


@pytest.mark.parametrize("url", ["mysql://u:hunter2@h/d", "hunter2", "sqlite://", "postgresql"])
async def test_a_bad_url_is_refused_without_its_password(url, tmp_path):
    if url == "postgresql":
        url = f"postgresql://u:hunter2@/d?host={tmp_path}&password=hunter2"
    with pytest.raises(StorageError) as caught:
        await Database.open(url, SCHEMA)
    assert "hunter2" not in str(caught.value)


@only_sqlite
async def test_a_full_disk_is_a_clear_refusal(db, database_url):
    await db.write(put(b"a"))
    await db.write(lambda conn: conn.exec_driver_sql("PRAGMA max_page_count = 1").all())
    with pytest.raises(StorageError, match="disk is full"):
        await db.write(put(bytes(2**20)))
    assert await db.read(counts) == {b"a": 0}
    await db.close()
    again = await Database.open(database_url, SCHEMA)
    await again.write(put(bytes(2**20)))
    await again.close()


@only_sqlite
async def test_files_are_private_and_serve_one_server(db, database_url, tmp_path):
    await db.write(put(b"a"))
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    with pytest.raises(StorageError, match="stop it first"):
        await Database.open(database_url, SCHEMA)


@only_sqlite
async def test_deleted_bytes_go_once_a_long_read_ends(db, tmp_path):
    def on_disk():
        return any(b"a secret" in path.read_bytes() for path in tmp_path.iterdir())

    await db.write(put(b"a secret"))
    with engine.create_engine(db.url).connect() as conn, engine.reading(conn):
        counts(conn)
        await db.write(lambda conn: conn.execute(spending.delete()), scrub=True)
        assert on_disk()
    async with asyncio.timeout(10):
        while on_disk():
            await asyncio.sleep(0.1)


def test_opening_a_current_store_does_not_import_alembic(tmp_path):
    program = f"""
import asyncio, sys
from halfsight.servers.common.storage import Database
from halfsight.servers.common.tables import SCHEMA
for _ in range(2):
    asyncio.run(asyncio.run(Database.open("sqlite:///{tmp_path}/s.db", SCHEMA)).close())
sys.exit("alembic" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
