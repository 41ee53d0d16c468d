from tests.support.postgres import postgres  # noqa: F401
