"""What survives a server's restart."""

import asyncio
from random import Random

import pytest
import tomlkit

from halfsight.errors import UnavailableError
from halfsight.wire.rights import Right
from tests.support.knn_service import answers, expected, filled, member, random_likes, random_rows

ROWS = random_rows(Random(1), 300)
QUERIES = [random_likes(Random(seed)) for seed in range(12)]


@pytest.mark.parametrize("role", ["alice", "bob", "dealer"])
async def test_a_killed_server_comes_back_with_all_that_it_acknowledged(deployment, role):
    async with member(deployment, retry_s=60) as knn, member(deployment, Right.CONSUMER) as ads:
        name = await filled(knn, ROWS)
        await knn.withdraw(name, user="0")
        await knn.update(name, ["a"], "z", user="1")
        await knn.send_labels(name, [["a"]], k=5, consumer=ads.account.name)
        rows = [("a", "z"), *ROWS[2:]]

        queries, labels = QUERIES * 6, []
        async for label in knn.classify_many(name, queries, k=5):
            if not labels:  # the next request is running
                deployment.kill(role)
                await asyncio.to_thread(deployment.start, role)
            labels.append(label)
        assert labels == expected(rows, queries, 5)
        assert (await knn.status()).spent > len(queries)
        delivered = [delivery.label async for delivery in ads.deliveries(follow=False)]
        assert delivered == expected(rows, ["a"], 5)


async def test_an_absent_dealer_is_named_and_the_pair_can_go_on_without_one(deployment):
    async with member(deployment, retry_s=0) as knn:
        name = await filled(knn, ROWS)
        deployment.kill("dealer")
        with pytest.raises(UnavailableError, match=r"dealer.*127\.0\.0\.1"):
            await knn.classify(name, ["a"], k=5)
        assert (await knn.status()).spent == 0

        deployment.stop("alice", "bob")
        for role in "alice", "bob":
            config = deployment.folder(role) / "config.toml"
            config.write_text(tomlkit.dumps({**tomlkit.parse(config.read_text()), "dealer": False}))
        deployment.start("alice", "bob")
        knn.connection.retry_s = 60
        assert await answers(knn, name, QUERIES[:4], 5) == expected(ROWS, QUERIES[:4], 5)
        await asyncio.sleep(0.3)  # the next queries use what was made ahead
        assert await answers(knn, name, QUERIES[4:6], 5) == expected(ROWS, QUERIES[4:6], 5)
