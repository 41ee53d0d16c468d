"""Two SPs on one PostgreSQL database, with one WS."""

import asyncio
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

import pytest

from halfsight.bench.soak.training import QUICK, contribute, favourite_of
from halfsight.clients.admin import AdminClient
from halfsight.clients.feed import FeedClient, blind
from halfsight.deploy.local import local_deployment
from halfsight.errors import BusyError, DeniedError, UnavailableError
from halfsight.feed.blind.settings import MIN_CHANGED
from tests.support.accounts import admin_of
from tests.support.network import Town, follows, name, texts
from tests.support.replicas import balancer, replica_of, through


@pytest.fixture(scope="module")
def servers(postgres, tmp_path_factory):
    overrides = {"sp": {"database": postgres.new_url()}}
    with (
        local_deployment(jobs=["feed"], overrides=overrides) as deployment,
        replica_of(deployment, "sp", tmp_path_factory.mktemp("replica")) as (replica, address),
    ):
        yield deployment, replica, address


@pytest.fixture
async def towns(servers):
    """The network through the first SP, through the second, and through the second if it is up."""
    deployment, replica, second = servers
    await asyncio.to_thread(replica.start)
    profile, admin = deployment.profile.feed, admin_of(deployment, "feed")
    async with AsyncExitStack() as stack:
        either = await stack.enter_async_context(balancer(second, profile.front.address))
        found = []
        for address in profile.front.address, second, either:
            client = FeedClient.connect(through(profile, address), admin, retry_s=60)
            found.append(Town(deployment, await stack.enter_async_context(client)))
        yield found


async def take(stream, count):
    async with asyncio.timeout(60):
        return [(await anext(stream)).text for _ in range(count)]


async def test_what_one_replica_takes_the_other_serves_at_once(towns):
    first, second, _ = towns
    ana, bo = await first.join("ana"), await second.join("bo")
    await follows(ana, bo)
    await follows(bo, ana)
    for author, reader in (ana, bo), (bo, ana):
        async with aclosing(reader.live(await reader.sync())) as live:
            for text in "one", "two":  # by the second, the stream is open and waiting
                await author.post(text)
                assert await take(live, 1) == [text]

    async with AdminClient.connect(
        first.deployment.profile, first.channel.account, job="feed"
    ) as a:
        await a.revoke(name(bo))
    with pytest.raises(DeniedError, match="revoked"):
        await bo.timeline()


async def test_training_takes_turns_and_outlives_a_replica(servers, towns):
    first, second = (town.channel.connection for town in towns[:2])
    accounts = [(await towns[n % 2].join(f"user{n}")).connection for n in range(MIN_CHANGED)]

    async def release(admin, word):
        await blind.train(admin, QUICK)
        assert [await favourite_of(account) for account in accounts[:2]] == [word, word]

    for admin, word in (first, "jazz"), (second, "chess"):
        await asyncio.gather(*(contribute(account, word) for account in accounts))
        await release(admin, word)

    await asyncio.gather(*(contribute(account, "opera") for account in accounts))
    steps = asyncio.Queue()
    long = replace(QUICK, epochs=200)
    run = asyncio.create_task(blind.train(second, long, lambda *step: steps.put_nowait(step)))
    while (await steps.get())[1] == 0:
        pass
    with pytest.raises(BusyError, match="in progress"):
        await blind.train(first, QUICK)
    assert await favourite_of(accounts[0]) == "chess"
    assert not run.done()

    servers[1].kill("sp")
    with pytest.raises(UnavailableError):
        await run
    await asyncio.to_thread(servers[1].start)
    await release(first, "opera")
    # A session that the other replica displaced would have been begun again.
    assert servers[0].metric("ws", "halfsight_sessions_total") == 4


async def test_killing_a_replica_loses_and_repeats_no_post(servers, towns):
    first, _, either = towns
    authors = [await first.join("ana"), *await either.people("bo", "cy", "di")]
    reader = await either.join("reader")
    await follows(reader, *authors)
    written = [[f"{name(author)} {n}" for n in range(20)] for author in authors]

    async def write(author, posts):
        for text in posts:
            await author.post(text)

    async with aclosing(reader.live(await reader.sync())) as live:
        writing = asyncio.gather(*map(write, authors, written))
        seen = await take(live, 10)
        servers[1].kill("sp")
        assert not writing.done()
        await writing
        await authors[0].post("last")
        seen += await take(live, 71)
    assert seen[-1] == "last"
    for author, posts in zip(authors, written, strict=True):
        assert [text for text in seen if text.startswith(name(author))] == posts
    assert await texts(reader) == seen[::-1]
