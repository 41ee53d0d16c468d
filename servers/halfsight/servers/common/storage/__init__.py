"""Each role's own database: SQLite by default, PostgreSQL by URL."""

from halfsight.servers.common.storage.database import Database
from halfsight.servers.common.storage.schema import Schema
from halfsight.servers.common.storage.statements import batches, insert_new, upsert, upsert_tuples

__all__ = ["Database", "Schema", "batches", "insert_new", "upsert", "upsert_tuples"]
