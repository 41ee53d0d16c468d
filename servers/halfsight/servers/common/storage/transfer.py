"""Copying a whole store, between databases of either kind."""

from collections.abc import Sequence

import sqlalchemy as sa

from halfsight.servers.common.storage import engine
from halfsight.servers.common.storage.schema import Schema, check, migrate

# Few enough that rows of a megabyte each still fit in memory.
_ROWS = 200


def copy_store(source: sa.Connection, target: sa.Connection, schemas: Sequence[Schema]) -> None:
    """Make the target hold what the source's open snapshot holds, in one transaction."""
    revisions = check(source, schemas)
    if source.dialect.name == target.dialect.name == "sqlite":
        engine.driver(source).backup(engine.driver(target))
        return
    with engine.writing(target):
        held = check(target, schemas)
        for schema in schemas:
            if schema.name in held:
                schema.metadata.drop_all(target)
                schema.version_table.drop(target)
        others = set(sa.inspect(target).get_table_names())
        for schema in schemas:
            if schema.name in revisions:
                migrate(target, schema, revisions[schema.name])
        others |= {schema.version_table.name for schema in schemas}
        made = sa.MetaData()
        made.reflect(target, only=lambda name, _: name not in others)
        for table in made.sorted_tables:
            _copy_table(source, target, table)


def _copy_table(source: sa.Connection, target: sa.Connection, table: sa.Table) -> None:
    columns = (sa.column(column.name, column.type.as_generic()) for column in table.c)
    query = sa.select(sa.table(table.name, *columns)).execution_options(yield_per=_ROWS)
    for rows in source.execute(query).mappings().partitions():
        target.execute(table.insert(), [dict(row) for row in rows])
    if target.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
        quoted = target.dialect.identifier_preparer.format_table(table)
        sequence = sa.func.pg_get_serial_sequence(quoted, serial.name)
        target.execute(sa.select(sa.func.setval(sequence, sa.func.max(serial))))
