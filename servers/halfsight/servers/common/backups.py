"""Backing up, restoring and moving a role's store.

A backup is one SQLite file, whichever database it came from, and restores to either.
"""

import importlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
import tomlkit

from halfsight.errors import ConflictError, InvalidInputError, StorageError
from halfsight.servers.common import tables
from halfsight.servers.common.home import CONFIG_NAME, Home
from halfsight.servers.common.storage import Schema, engine, schema
from halfsight.servers.common.storage.transfer import copy_store
from halfsight.wire.profile import Role, read_file, write_file

_SERVERS = Path(__file__).parent.parent


def all_schemas() -> list[Schema]:
    """The `SCHEMA` of every `tables` module of any role."""
    paths = sorted(path.relative_to(_SERVERS) for path in _SERVERS.rglob("*tables.py"))
    names = ("halfsight.servers." + ".".join(path.with_suffix("").parts) for path in paths)
    modules = map(importlib.import_module, names)
    return list({m.SCHEMA.name: m.SCHEMA for m in modules if hasattr(m, "SCHEMA")}.values())


def inspect_store(home: Home) -> dict[str, str]:
    """Each schema's revision, if the store is this role's and not too new. Empty if unused."""
    url = _url(home)
    if (path := engine.sqlite_path(url)) and not path.exists():
        return {}
    with _connect(url) as conn, engine.reading(conn):
        return _check(conn, home, empty_ok=True)


def backup(home: Home, file: Path) -> None:
    """Write one consistent snapshot to a new file. The server may be running."""
    if file.exists():
        raise ConflictError(f"{file} exists; choose a new name for the backup")
    with _source(_url(home), home) as source, _replacing(file) as draft:
        copy_store(source, draft, all_schemas())


def restore(home: Home, file: Path, *, replace: bool = False) -> None:
    """Make a backup the role's store. The server must be stopped; it reconciles when it starts."""
    url = _url(home)
    with _source(_file_url(file), home) as source:
        if (verdict := source.exec_driver_sql("PRAGMA quick_check(1)").scalar()) != "ok":
            raise StorageError(f"{file} is damaged ({verdict}); use another backup")
        with _target(url, home, replace) as target:
            copy_store(source, target, all_schemas())
            # Version 0 would be taken for a store that was lost by mistake.
            with engine.writing(target):
                target.execute(
                    tables.head.update().where(tables.head.c.version == 0), {"version": 1}
                )


def move(home: Home, to: str) -> None:
    """Copy a stopped role's store, whole, into an empty database, and point its config there.

    The old store is left as it is.
    """
    url = _url(home)
    config = tomlkit.parse(read_file(home.folder / CONFIG_NAME).decode("utf-8-sig"))
    config["database"] = to
    with engine.claim(url, alone=True), _source(url, home) as source:
        with _target(engine.parse_url(to), home, replace=False) as target:
            copy_store(source, target, all_schemas())
        write_file(home.folder / CONFIG_NAME, tomlkit.dumps(config).encode())


def _url(home: Home) -> sa.URL:
    if home.role is Role.DEALER:
        raise InvalidInputError("the dealer stores nothing but its keys, so it has no database")
    return engine.parse_url(home.database_url)


def _file_url(path: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(path))


@contextmanager
def _connect(url: sa.URL) -> Iterator[sa.Connection]:
    with engine.storage_errors(url), engine.create_engine(url).connect() as conn:
        yield conn


@contextmanager
def _source(url: sa.URL, home: Home) -> Iterator[sa.Connection]:
    if (path := engine.sqlite_path(url)) and not path.is_file():
        raise StorageError(f"there is no store or backup at {path}")
    with _connect(url) as conn, engine.reading(conn):
        _check(conn, home)
        yield conn


@contextmanager
def _target(url: sa.URL, home: Home, replace: bool) -> Iterator[sa.Connection]:
    taken = ConflictError(
        f"{engine.describe(url)} already holds a store; a restore drops it if given --replace"
    )
    with engine.claim(url, alone=True):
        if path := engine.sqlite_path(url):
            if path.exists() and not replace:
                raise taken
            with _replacing(path) as draft:
                yield draft
            return
        with _connect(url) as conn:
            with engine.reading(conn):
                if _check(conn, home, empty_ok=True) and not replace:
                    raise taken
            yield conn


@contextmanager
def _replacing(path: Path) -> Iterator[sa.Connection]:
    """A new SQLite file, which takes the place of `path` only once it is whole."""
    with (
        engine.storage_errors(_file_url(path)),
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch,
    ):
        draft = Path(scratch, path.name)
        with engine.create_engine(_file_url(draft)).connect() as conn:
            yield conn
            engine.driver(conn).execute("PRAGMA journal_mode = DELETE")  # one self-contained file
        for suffix in ("-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        draft.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _check(conn: sa.Connection, home: Home, *, empty_ok: bool = False) -> dict[str, str]:
    revisions = schema.check(conn, all_schemas())
    if tables.SCHEMA.name in revisions:
        tables.check_holder(conn, home.role, home.config.deployment)
    elif not empty_ok:
        raise StorageError(f"{engine.describe(conn.engine.url)} holds no Halfsight store")
    return revisions
