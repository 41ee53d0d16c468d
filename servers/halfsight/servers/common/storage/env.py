"""The script that Alembic runs for `schema.migrate`."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
