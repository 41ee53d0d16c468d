"""Versioned sets of tables.

A store holds several schemas, each with its own folder of Alembic migrations named
`0001_words.py`, `0002_words.py` and so on. The number is the revision, so a server learns that its
store is current without importing Alembic.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from halfsight.errors import StorageError

_VERSION_PREFIX = "version_"


@dataclass(frozen=True)
class Schema:
    name: str
    metadata: sa.MetaData
    migrations: Path

    @property
    def revisions(self) -> list[str]:
        return sorted(path.name[:4] for path in self.migrations.glob("[0-9]" * 4 + "_*.py"))

    @property
    def version_table(self) -> sa.Table:
        """Alembic's record of the revision, as Alembic itself would make it."""
        column = sa.Column("version_num", sa.String(32), primary_key=True)
        return sa.Table(_VERSION_PREFIX + self.name, sa.MetaData(), column)


def prepare(conn: sa.Connection, schemas: Sequence[Schema]) -> None:
    """Create or upgrade the schemas, within the caller's transaction."""
    stored = check(conn, schemas)
    for schema in schemas:
        if schema.name not in stored:
            schema.metadata.create_all(conn, checkfirst=False)
            schema.version_table.create(conn)
            conn.execute(schema.version_table.insert().values(version_num=schema.revisions[-1]))
        elif stored[schema.name] != schema.revisions[-1]:
            migrate(conn, schema)


def check(conn: sa.Connection, schemas: Sequence[Schema]) -> dict[str, str]:
    """Each stored schema's revision. Refuses a store that is newer, or another role's."""
    known = {schema.version_table.name: schema for schema in schemas}
    stored = {}
    for table in sa.inspect(conn).get_table_names():
        if not table.startswith(_VERSION_PREFIX):
            continue
        if table not in known:
            raise StorageError(
                f"the store holds `{table.removeprefix(_VERSION_PREFIX)}` data, which is not this "
                "role's; give each role its own database"
            )
        schema = known[table]
        revision = stored[schema.name] = conn.execute(schema.version_table.select()).scalar_one()
        if revision not in schema.revisions:
            raise StorageError(
                f"the store's `{schema.name}` schema is at version {revision} and this Halfsight "
                f"knows up to {schema.revisions[-1]}; upgrade Halfsight"
            )
    return stored


def migrate(conn: sa.Connection, schema: Schema, revision: str = "head") -> None:
    """Run the migrations that the store lacks, up to a revision."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": conn, "version_table": schema.version_table.name})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", str(schema.migrations).replace("%", "%%"))
    command.upgrade(config, revision)
