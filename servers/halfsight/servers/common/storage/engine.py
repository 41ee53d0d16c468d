"""Connections to a store, and what differs between the two kinds of database."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from halfsight.crypto.keys import digest
from halfsight.errors import StorageError

_PRAGMAS = (
    "synchronous = FULL",
    "secure_delete = ON",
    "foreign_keys = ON",
    "temp_store = MEMORY",
    "cache_size = -32768",  # KiB
    "journal_size_limit = 16777216",
)
BUSY_MILLISECONDS = 30_000


def parse_url(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = sa.URL.create("unknown")
    if parsed.get_backend_name() in ("postgresql", "postgres"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.drivername == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return parsed
    raise StorageError("a database URL is sqlite:///PATH or postgresql://USER@HOST/NAME")


def sqlite_path(url: sa.URL) -> Path | None:
    return Path(str(url.database)) if url.drivername == "sqlite" else None


def describe(url: sa.URL) -> str:
    """Where a store is, without its password."""
    return str(sqlite_path(url) or url.set(drivername="postgresql", query={}))


def create_engine(url: sa.URL) -> sa.Engine:
    """An engine whose callers keep their connections, and begin transactions themselves."""
    options: dict[str, Any] = {"poolclass": sa.NullPool, "hide_parameters": True}
    if (path := sqlite_path(url)) is None:
        try:
            return sa.create_engine(url, connect_args={"connect_timeout": 5}, **options)
        except ImportError:
            raise StorageError("PostgreSQL needs Halfsight's `postgres` extra") from None
    # SQLite gives its log and index files the mode of the main file.
    with storage_errors(url):
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    arguments = {
        "isolation_level": None,
        "check_same_thread": False,
        "timeout": BUSY_MILLISECONDS / 1000,
    }
    engine = sa.create_engine(url, connect_args=arguments, **options)
    sa.event.listen(engine, "connect", _configure)
    return engine


def _configure(connection: sqlite3.Connection, _: object) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def driver(conn: sa.Connection) -> Any:
    return conn.connection.driver_connection


@contextmanager
def reading(conn: sa.Connection) -> Iterator[None]:
    """A transaction that sees one snapshot."""
    with conn.begin():
        if conn.dialect.name == "sqlite":
            driver(conn).execute("BEGIN")
        else:
            conn.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield


@contextmanager
def writing(conn: sa.Connection, *, flush: bool = True) -> Iterator[None]:
    """A transaction that runs alone among the writers of every process."""
    with conn.begin():
        if conn.dialect.name == "sqlite":
            driver(conn).execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
            driver(conn).execute("BEGIN IMMEDIATE")
        else:
            conn.execute(sa.select(sa.func.pg_advisory_xact_lock(lock_number("write"))))
            if not flush:
                conn.exec_driver_sql("SET LOCAL synchronous_commit = off")
        yield


@contextmanager
def claim(url: sa.URL, *, alone: bool = False) -> Iterator[None]:
    """Mark a store as in use. Replicas share a PostgreSQL store, unless one must be alone."""
    in_use = StorageError(f"a running server is using {describe(url)}; stop it first")
    with ExitStack() as held:
        with storage_errors(url):
            if path := sqlite_path(url):
                descriptor = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR, 0o600)
                held.callback(os.close, descriptor)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise in_use from None
            else:
                conn = create_engine(url).connect().execution_options(isolation_level="AUTOCOMMIT")
                held.callback(conn.invalidate)
                take = (
                    sa.func.pg_try_advisory_lock if alone else sa.func.pg_try_advisory_lock_shared
                )
                if not conn.scalar(sa.select(take(lock_number("in use")))):
                    raise in_use
                held.callback(release, conn)
        yield


def release(conn: sa.Connection) -> None:
    """Give up a PostgreSQL session's locks now. Closing it frees them only a moment later."""
    with suppress(sa.exc.SQLAlchemyError):
        conn.execute(sa.select(sa.func.pg_advisory_unlock_all()))


def lock_number(name: str) -> int:
    """The PostgreSQL advisory lock that stands for a name."""
    return int.from_bytes(digest(b"halfsight/lock", name.encode())[:8], signed=True)


@contextmanager
def storage_errors(url: sa.URL) -> Iterator[None]:
    """Report a full disk, a damaged file or an absent database server as `StorageError`."""
    try:
        yield
    except (sa.exc.IntegrityError, sa.exc.ProgrammingError, sa.exc.DataError):
        raise  # the statement is at fault, not the store
    except (sa.exc.DBAPIError, sqlite3.DatabaseError, OSError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise StorageError(
            f"the store at {describe(url)} failed: {cause}; check its disk space and access"
        ) from None
