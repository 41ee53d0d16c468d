"""kNN on two local Ray clusters gives the answers of one machine."""

import asyncio
import random

import psutil
import pytest

from halfsight.deploy.local import local_deployment
from halfsight.errors import NotReadyError
from halfsight.knn.shape import Method
from tests.support.knn_service import (
    answers,
    expected,
    filled,
    member,
    random_likes,
    random_rows,
)


@pytest.fixture(scope="module")
def deployment():
    with local_deployment(jobs=["knn"], workers=2) as running:
        yield running
        started = running.descendants("alice") + running.descendants("bob")
    _, alive = psutil.wait_procs(started, timeout=10)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert not running.root.exists()


def workers(deployment, role):
    return [p for p in deployment.descendants(role) if p.name().startswith("ray::Worker")]


@pytest.mark.parametrize("method", [m for m in Method if "by-row" not in m])
async def test_every_method_is_exact_across_shards_as_rows_change(deployment, method):
    rng = random.Random(1)
    rows, queries = random_rows(rng, 1100), [random_likes(rng) for _ in range(12)]
    async with member(deployment) as knn:
        name = await filled(knn, rows)
        for k in (1, 33, 700):
            assert await answers(knn, name, queries, k, method=method) == expected(rows, queries, k)
        for user in (900, 300, 0):
            await knn.withdraw(name, user=str(user))
            del rows[user]
        rows.append((queries[0], "z"))
        await knn.enroll_many(name, [("new", *rows[-1])])
        assert await answers(knn, name, queries, 9, method=method) == expected(rows, queries, 9)
        await knn.delete(name)
    assert [len(workers(deployment, role)) for role in ("alice", "bob")] == [2, 2]


async def test_a_data_set_smaller_than_one_shard(deployment):
    rows = [("ab", "y"), ("c", "z")]
    async with member(deployment) as knn:
        assert await answers(knn, await filled(knn, rows), ["a", "c"], 1) == ["y", "z"]


@pytest.mark.parametrize("role", ["alice", "bob"])
async def test_a_worker_killed_during_queries_is_rebuilt(deployment, role):
    rng = random.Random(2)
    rows, queries = random_rows(rng, 1100), [random_likes(rng) for _ in range(600)]
    async with member(deployment) as knn:
        name = await filled(knn, rows)
        await answers(knn, name, queries[:1], 15)
        victim = workers(deployment, role)[0]
        asking = asyncio.create_task(answers(knn, name, queries, 15))
        await asyncio.sleep(0.2)
        assert not asking.done()
        victim.kill()
        assert await asking == expected(rows, queries, 15)
    assert len(workers(deployment, role)) == 2
    assert victim not in workers(deployment, role)


def test_each_cluster_keeps_to_loopback_and_to_itself(deployment):
    ports = {}
    for role in ("alice", "bob"):
        sockets = [s for p in deployment.descendants(role) for s in p.net_connections("inet")]
        ends = {end.ip for s in sockets for end in (s.laddr, s.raddr) if end}
        assert ends <= {"127.0.0.1", "::ffff:127.0.0.1"}
        (head,) = (p for p in deployment.descendants(role) if p.name() == "gcs_server")
        ports[role] = {s.laddr.port for s in head.net_connections() if s.status == "LISTEN"}
        assert not any(
            "dashboard.py" in " ".join(p.cmdline()) for p in deployment.descendants(role)
        )
    assert ports["alice"].isdisjoint(ports["bob"])


async def test_servers_with_unlike_cluster_settings_say_so():
    overrides = {"bob": {"cluster": {"dealers": ["127.0.0.1:1"]}}}
    async with (
        local_deployment(jobs=["knn"], overrides=overrides) as running,
        member(running) as knn,
    ):
        with pytest.raises(NotReadyError, match="the same `workers` and `dealers`"):
            await answers(knn, await filled(knn, [("a", "x")]), ["a"], 1)
