"""Write a schema's first migration from its declared tables.

python -m tests.support.migrations halfsight.servers.sp.tables
"""

import importlib
import subprocess
import sys

import sqlalchemy as sa
from alembic.autogenerate import produce_migrations, render_python_code
from alembic.migration import MigrationContext

TEMPLATE = '''"""Create the `{name}` tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
{steps}
'''


def write_first(schema):
    with sa.create_engine("sqlite://").connect() as conn:
        script = produce_migrations(MigrationContext.configure(conn), schema.metadata)
    lines = render_python_code(script.upgrade_ops).splitlines()
    steps = "\n".join(line for line in lines if "# ###" not in line)
    schema.migrations.mkdir(exist_ok=True)
    path = schema.migrations / "0001_initial.py"
    path.write_text(TEMPLATE.format(name=schema.name, steps=steps))
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", path], check=True)


if __name__ == "__main__":
    write_first(importlib.import_module(sys.argv[1]).SCHEMA)
