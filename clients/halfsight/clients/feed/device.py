"""One account's state on its device: a SQLite database in a private folder, or in memory.

Every change is one short transaction with no network call inside it, so several processes can
share a folder.
"""

import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from halfsight.errors import InvalidInputError, StorageError

FILE_NAME = "feed.db"

_VERSION = 1
_TABLES = """
CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE pins (
    name TEXT PRIMARY KEY, keys BLOB NOT NULL, offered BLOB,
    verified INTEGER DEFAULT 0, followed INTEGER DEFAULT 0, approved INTEGER DEFAULT 0
);
CREATE INDEX pins_by_any_case ON pins (name COLLATE NOCASE);
CREATE TABLE wrapped_keys (author TEXT, epoch INTEGER, wrapped BLOB, PRIMARY KEY (author, epoch));
CREATE TABLE received (
    id BLOB NOT NULL UNIQUE, position INTEGER, author TEXT, unread INTEGER, delivery BLOB
);
CREATE INDEX received_in_order ON received (position, unread, id);
CREATE TABLE elsewhere (id BLOB PRIMARY KEY, author TEXT, time REAL, text TEXT, liked INTEGER);
CREATE TABLE written (id BLOB NOT NULL UNIQUE, time_ms INTEGER, text TEXT);
CREATE TABLE reposted (id BLOB NOT NULL UNIQUE);
CREATE TABLE removed (id BLOB PRIMARY KEY, source TEXT, serial INTEGER);
CREATE TABLE ranking (place INTEGER PRIMARY KEY, visit INTEGER, id BLOB, score REAL)
"""
_PRAGMAS = "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON"
_BUSY_SECONDS = 30

# Open files are scarce and opening one is slow, so a process keeps only the latest few open,
# however many accounts it holds.
_OPEN_FILES = 16
_idle: dict["Device", sqlite3.Connection] = {}
_idle_lock = threading.Lock()


class Device:
    def __init__(self, folder: str | Path | None, owner: str) -> None:
        """`owner` names the account and deployment. A folder that is another's is refused."""
        self._path = None if folder is None else Path(folder).absolute() / FILE_NAME
        self._memory = None if self._path else _connect(":memory:")
        if self._path and not self._path.exists():
            with _reporting(self._path):
                _create(self._path)
        with self.write() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                for statement in _TABLES.split(";"):
                    db.execute(statement)
                db.execute(f"PRAGMA user_version = {_VERSION}")
                db.execute("INSERT INTO notes VALUES ('owner', ?)", (owner.encode(),))
            elif version != _VERSION:
                raise StorageError(f"{self._path} is from a newer Halfsight; upgrade this one")
        if (found := self.get("owner")) != owner.encode():
            raise InvalidInputError(
                f"{folder} holds the state of {(found or b'').decode()}, not of {owner}; "
                "give each account its own folder"
            )

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        with _reporting(self._path):
            if self._memory:
                yield self._memory
                return
            with _idle_lock:
                db = _idle.pop(self, None)
            db = db or _connect(f"{self._path}")
            try:
                yield db
            finally:
                with _idle_lock:
                    if _idle.setdefault(self, db) is not db:
                        db.close()
                    if len(_idle) > _OPEN_FILES:
                        _idle.pop(next(iter(_idle))).close()

    @contextmanager
    def write(self, *, scrub: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. With `scrub`, what it deletes leaves the files too."""
        with self.read() as db:
            with db:
                db.execute("BEGIN IMMEDIATE")
                yield db
            if scrub:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def get(self, key: str) -> bytes | None:
        with self.read() as db:
            row = db.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def put(self, key: str, value: bytes) -> None:
        with self.write() as db:
            db.execute("REPLACE INTO notes VALUES (?, ?)", (key, value))

    def number(self, key: str) -> int:
        """A note that holds an integer, 0 until it is set."""
        return int(self.get(key) or 0)

    def raise_to(self, key: str, value: int) -> None:
        """Set an integer note, unless another process has already set it higher."""
        if self.number(key) >= value:
            return
        with self.write() as db:
            db.execute(
                "INSERT INTO notes VALUES (?, ?) "
                "ON CONFLICT DO UPDATE SET value = max(value, excluded.value)",
                (key, value),
            )

    def erase(self) -> None:
        """Forget everything but whose folder this is."""
        with self.write(scrub=True) as db:
            tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            for (table,) in tables:
                db.execute(f"DELETE FROM {table}" + " WHERE key != 'owner'" * (table == "notes"))

    def close(self) -> None:
        with _idle_lock:
            db = _idle.pop(self, self._memory)
        if db:
            db.close()


def snapshot(folder: Path) -> bytes:
    """A consistent copy of a folder's `FILE_NAME`, even in use. Empty if it has none."""
    if not (path := folder / FILE_NAME).exists():
        return b""
    with _reporting(path), closing(_connect(str(path))) as db:
        db.execute("BEGIN")
        return db.serialize()


@contextmanager
def _reporting(path: Path | None) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, OSError) as error:
        raise StorageError(
            f"the device state in {path or 'memory'} failed: {error}; check its space and access"
        ) from None


def _create(path: Path) -> None:
    """Make an empty, private database in WAL mode, unless another process gets there first."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        with closing(_connect(draft.name)) as db:
            db.execute("PRAGMA journal_mode = WAL")
        with suppress(FileExistsError):
            path.hardlink_to(draft.name)


def _connect(target: str) -> sqlite3.Connection:
    db = sqlite3.connect(target, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    db.executescript(_PRAGMAS)
    return db
