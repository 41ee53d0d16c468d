"""Query budgets, on both databases."""

from functools import partial
from types import SimpleNamespace

import pytest

from halfsight.errors import ConflictError, LimitError
from halfsight.servers.common.spending import spend, spent
from halfsight.servers.common.storage import Database
from halfsight.servers.common.tables import SCHEMA

ACCOUNT = SimpleNamespace(id=b"ana", budget=10)


async def test_a_request_is_charged_once_for_three_uses_and_a_refusal_costs_nothing(database_url):
    db = await Database.open(database_url, SCHEMA)

    async def ask(receipt, queries, version=1, digest=b"same"):
        call = SimpleNamespace(account=ACCOUNT, receipt=receipt, digest=digest)
        await db.write(partial(spend, call=call, queries=queries, version=version))
        return await db.read(partial(spent, account=ACCOUNT.id))

    try:
        for _ in range(2):  # the refusal leaves no charge that would cover a retry
            with pytest.raises(LimitError, match="10 left, and it asked for 11"):
                await ask(b"large", 11)
        assert [await ask(b"first", 2) for _ in range(4)] == [2, 2, 2, 4]
        assert await ask(b"first", 2, version=2) == 6
        with pytest.raises(ConflictError):
            await ask(b"first", 2, version=2, digest=b"other")
        with pytest.raises(LimitError, match="4 left, and it asked for 5"):
            await ask(b"second", 5)
        assert await ask(b"third", 4) == 10
        assert await ask(b"third", 4) == 10
    finally:
        await db.close()
