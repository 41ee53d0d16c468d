"""Faults of the real Alice, Bob and dealer, as the public client meets them."""

import asyncio
import shutil
from functools import partial
from random import Random
from unittest import mock

import pytest

from halfsight.clients.knn.requests import Upload
from halfsight.deploy.local import Shaping, local_deployment
from halfsight.errors import ConflictError, LimitError, StorageError, UnavailableError
from halfsight.servers.common import backups
from halfsight.wire.knn import ENROLL
from halfsight.wire.profile import Role
from halfsight.wire.v1.knn_pb2_grpc import KnnServiceStub
from tests.support.disk import no_room
from tests.support.knn_service import (
    answers,
    expected,
    filled,
    member,
    random_likes,
    random_rows,
)

ROWS = random_rows(Random(1), 40)
QUERIES = [random_likes(Random(seed)) for seed in range(12)]
UPLOAD_BYTES = 200_000
SETTINGS = {"timeouts": {"connect_s": 1.0, "silence_s": 1.5}}


@pytest.fixture(scope="module")
def deployment():
    overrides = dict.fromkeys(["bob", "dealer"], SETTINGS)
    overrides["alice"] = SETTINGS | {"knn": {"max_upload_bytes": UPLOAD_BYTES}}
    with local_deployment(jobs=["knn"], overrides=overrides) as running:
        yield running


@pytest.fixture
async def knn(deployment):
    await asyncio.to_thread(deployment.start)
    async with member(deployment, retry_s=60) as client:
        yield client


async def holds(knn, name, rows):
    assert (await knn.describe(name)).rows == len(rows)
    for k in 1, 5:
        assert await answers(knn, name, QUERIES, k) == expected(rows, QUERIES, k)


async def chunks(knn, name, count, size):
    """A signed upload of new rows, and those rows."""
    dataset, upload = await knn.describe(name), Upload(knn.connection, ENROLL, name)
    rows = random_rows(Random(count), count * size)
    named = [(f"new{user}", likes, label) for user, (likes, label) in enumerate(rows)]
    for start in range(0, len(rows), size):
        upload.add_profiles(dataset, named[start : start + size])
    return [request.message for request in upload.signed()], rows


async def send(knn, messages):
    await knn.connection.retry(
        lambda: KnnServiceStub(knn.connection.channel).Enroll(iter(messages))
    )


async def long_query(deployment, knn):
    """The task of a query that has begun, and would take minutes more."""
    name = await filled(knn, ROWS * 25)
    await knn.classify(name, ["a"], k=1)
    messages = partial(deployment.metric, "bob", "halfsight_link_messages_total")
    before = messages()
    query = asyncio.create_task(knn.classify(name, ["a"], k=500, method="sort-and-swap-by-row"))
    while messages() < before + 300:
        assert not query.done()
        await asyncio.sleep(0.01)
    return query


@pytest.mark.parametrize("role", [Role.BOB, Role.DEALER])
async def test_a_peer_that_freezes_mid_query_is_named_and_service_resumes(deployment, knn, role):
    name = await filled(knn, ROWS)
    async with member(deployment, retry_s=0) as asker:
        query = await long_query(deployment, asker)
        deployment.freeze(role)
        try:
            with pytest.raises(UnavailableError, match=str(deployment.homes[role].endpoint())):
                await asyncio.wait_for(query, 20)
        finally:
            deployment.thaw(role)
    await holds(knn, name, ROWS)


@pytest.mark.parametrize("role", ["alice", "bob"])
async def test_an_upload_cut_by_a_kill_is_absent_and_can_be_sent_again(deployment, knn, role):
    name = await filled(knn, ROWS)
    messages, rows = await chunks(knn, name, 3, 10)

    async def stream():
        for message in messages[:-1]:
            yield message
        await knn.status()  # behind those chunks on the connection
        deployment.kill(role)
        yield messages[-1]

    with pytest.raises(UnavailableError, match=role):
        async with knn.connection.calling():
            await KnnServiceStub(knn.connection.channel).Enroll(stream())
    await asyncio.to_thread(deployment.start, role)
    await holds(knn, name, ROWS)
    await send(knn, messages)
    await holds(knn, name, ROWS + rows)


async def test_interrupted_uploads_store_nothing_and_give_their_memory_back(deployment, knn):
    name = await filled(knn, ROWS)
    messages, rows = await chunks(knn, name, 3, 2000)
    assert UPLOAD_BYTES / 2 < sum(message.ByteSize() for message in messages[:-1]) < UPLOAD_BYTES
    for _ in range(3):
        call = KnnServiceStub(knn.connection.channel).Enroll()
        for message in messages[:-1]:
            await call.write(message)
        await knn.status()
        call.cancel()
    await holds(knn, name, ROWS)
    knn.connection.retry_s = 0
    await send(knn, messages)
    await holds(knn, name, ROWS + rows)


async def test_an_upload_past_the_limit_is_refused_by_name(knn):
    name = await filled(knn, ROWS)
    with pytest.raises(LimitError, match=f"{UPLOAD_BYTES:,} bytes"):
        await send(knn, (await chunks(knn, name, 3, 6000))[0])
    await holds(knn, name, ROWS)


async def test_a_client_that_leaves_mid_query_frees_the_session(deployment, knn):
    name = await filled(knn, ROWS)
    async with member(deployment) as leaver:
        (await long_query(deployment, leaver)).cancel()
    await asyncio.wait_for(holds(knn, name, ROWS), 20)
    assert deployment.metric("alice", "halfsight_knn_waiting_queries") == 0


async def test_a_request_id_used_again_for_other_rows_is_refused(knn):
    name = await filled(knn, ROWS)
    with mock.patch("os.urandom", bytes):
        await knn.withdraw(name, user="0")
        with pytest.raises(ConflictError, match="request id"):
            await knn.withdraw(name, user="1")
    await holds(knn, name, ROWS[1:])


@pytest.mark.parametrize("role", [Role.ALICE, Role.BOB])
async def test_after_a_restore_answers_come_from_the_rows_that_both_still_hold(
    deployment, knn, role, tmp_path
):
    name, home = await filled(knn, ROWS), deployment.homes[role]
    backups.backup(home, tmp_path / "old.db")
    await knn.withdraw(name, user="0")
    await knn.update(name, ["a"], "z", user="1")
    await knn.enroll(name, ["b"], "y", user="late")
    await knn.classify(name, ["a"], k=1)
    deployment.kill(role)
    backups.restore(home, tmp_path / "old.db", replace=True)
    await asyncio.to_thread(deployment.start, role)

    assert await answers(knn, name, QUERIES, 1) == expected(ROWS[2:], QUERIES, 1)
    status = await knn.status()
    assert (status.lost_count, status.spent) == (2, 1 + len(QUERIES))
    await knn.withdraw(name, user="late")
    assert (await knn.status()).lost_count == 1
    await knn.enroll_many(name, [("1", ["a"], "z"), ("late", ["b"], "y")])
    assert not (await knn.status()).lost
    await holds(knn, name, [*ROWS[2:], ("a", "z"), ("b", "y")])


async def test_the_dealer_needs_nothing_but_its_keys(deployment, knn, tmp_path):
    name, folder = await filled(knn, ROWS), deployment.folder("dealer")
    await holds(knn, name, ROWS)
    deployment.kill("dealer")
    shutil.move(folder, tmp_path / "lost")
    for kept in "keys", "trusted":
        shutil.copytree(tmp_path / "lost" / kept, folder / kept)
    shutil.copy(tmp_path / "lost" / "config.toml", folder)
    await asyncio.to_thread(deployment.start, "dealer")
    await holds(knn, name, ROWS)


@pytest.mark.parametrize("role", ["alice", "bob"])
async def test_a_store_that_cannot_grow_refuses_clearly_and_recovers(deployment, knn, role):
    name = await filled(knn, ROWS)
    messages, rows = await chunks(knn, name, 1, 3000)
    await knn.update(name, *ROWS[0], user="0")  # which empties the write-ahead log
    with no_room(deployment, role, 100_000):
        with pytest.raises(StorageError, match=rf"{role}\.db.*disk space"):
            await send(knn, messages)
        await holds(knn, name, ROWS)
    await send(knn, messages)
    await holds(knn, name, ROWS + rows)


async def test_queries_finish_on_slow_links_under_default_settings():
    async with (
        local_deployment(jobs=["knn"], shaping=Shaping(50, 20)) as slow,
        member(slow, retry_s=0) as knn,
    ):
        rows = random_rows(Random(2), 2000)
        name = await filled(knn, rows)
        assert await answers(knn, name, QUERIES[:4], 16) == expected(rows, QUERIES[:4], 16)
