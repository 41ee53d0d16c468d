"""Statements that SQLite and PostgreSQL spell differently, or limit in size."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

T = TypeVar("T")

_COUNTED = {"preserve_rowcount": True}


def batches(values: Sequence[T], size: int = 5000) -> Iterator[Sequence[T]]:
    """Slices short enough to bind in one `IN (...)`."""
    return (values[start : start + size] for start in range(0, len(values), size))


def upsert(conn: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert the rows, or update those whose primary key exists. All name the same columns."""
    if rows:
        conn.execute(_upsert(conn.dialect.name, table, tuple(rows[0])), rows)


def insert_new(conn: sa.Connection, table: sa.Table, row: Mapping[str, Any]) -> bool:
    """Insert a row unless its primary key exists. Returns whether it did."""
    statement = _upsert(conn.dialect.name, table, ())
    return bool(conn.execute(statement, row, execution_options=_COUNTED).rowcount)


@cache
def _upsert(dialect: str, table: sa.Table, columns: tuple[str, ...]) -> sa.Executable:
    insert: Any = sqlite.insert(table)
    if dialect == "postgresql":
        from sqlalchemy.dialects import postgresql

        insert = postgresql.insert(table)
    changed = {name: insert.excluded[name] for name in columns if not table.c[name].primary_key}
    statement: sa.Executable = (
        insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)
        if changed
        else insert.on_conflict_do_nothing()
    )
    return statement


def upsert_tuples(conn: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """`upsert` for whole rows of plain bytes, text and integers, at a fraction of the cost."""
    for batch in batches(rows):
        conn.exec_driver_sql(_positional(conn.dialect.name, table), list(batch))


@cache
def _positional(dialect: str, table: sa.Table) -> str:
    names = tuple(table.c.keys())
    statement: Any = _upsert(dialect, table, names)
    kind: Any = sa.URL.create(dialect).get_dialect()
    style = "qmark" if dialect == "sqlite" else "format"
    return str(statement.compile(dialect=kind(paramstyle=style), column_keys=names))
