"""Both jobs against a plaintext model: step by step, under SIGKILLs and under load."""

import asyncio
import json
import sqlite3
from collections import Counter
from contextlib import closing, nullcontext
from random import Random

import pytest
from typer.testing import CliRunner

from halfsight.bench.soak import runs
from halfsight.bench.soak.history import History
from halfsight.bench.soak.training import QUICK, contribute
from halfsight.bench.soak.world import World
from halfsight.cli.main import build
from halfsight.clients.connection import Connection
from halfsight.clients.feed import blind
from halfsight.deploy import local
from halfsight.errors import HalfsightError, IntegrityError, InvalidInputError, StorageError
from halfsight.feed.blind.settings import MIN_CHANGED
from tests.support.damage import damaged
from tests.support.disk import no_room
from tests.support.network import town_of


@pytest.fixture(scope="module")
def deployment():
    with local.local_deployment() as running:
        yield running


async def test_a_seeded_walk_with_lost_messages_and_restarts_follows_the_model(deployment):
    random = Random(4)
    steps = ["act"] * 200 + ["train"] * 3 + deployment.roles
    random.shuffle(steps)
    async with World.open(deployment, clients=2, seed=4, loss=0.05) as world:
        for step in steps:
            if step == "act":
                await world.act(random.choice(world.actors))
            elif step == "train":
                await world.train(random)
            else:
                await asyncio.to_thread(random.choice([deployment.kill, deployment.stop]), step)
                await asyncio.to_thread(deployment.start, step)
        await world.audit()
    runs.check_logs(deployment)
    assert world.done.keys() == {"train", *world.actors[0].operations}
    assert min(world.weather.setbacks[lost] for lost in ("requests lost", "replies lost")) > 5


async def test_kills_under_load_lose_nothing(deployment):
    outcome = await runs.kill(deployment, kills=6, clients=4, seed=1)
    assert Counter(outcome.kills).total() == 6
    assert outcome.setbacks["unavailable"]


def test_the_load_command_reports_every_servers_memory(deployment, monkeypatch):
    monkeypatch.setattr(local, "local_deployment", lambda: nullcontext(deployment))
    arguments = ["soak", "load", "--clients", "12", "--seconds", "2", "--json"]
    outcome = json.loads(CliRunner().invoke(build(), arguments, catch_exceptions=False).stdout)
    assert outcome["operations"]["query"]
    assert list(outcome["memory"]) == ["0", "1", "2"]
    assert all(sizes.keys() == set(deployment.roles) for sizes in outcome["memory"].values())


async def test_a_run_with_no_room_on_disk_fails_clearly_and_can_be_repeated(deployment):
    async with town_of(deployment) as town:
        admin = town.channel.connection
        users = await town.people(*(f"user{n}" for n in range(MIN_CHANGED)))
        await asyncio.gather(*(contribute(user.connection, "jazz") for user in users))
        before = await blind.status(admin)
        for role in "sp", "ws":
            with (
                no_room(deployment, role, 50_000),
                pytest.raises(StorageError, match=r"room|space"),
            ):
                await blind.train(admin, QUICK)
        assert (await blind.status(admin)).model == before.model
        assert (await blind.train(admin, QUICK)).model != before.model
        await asyncio.gather(*(user.withdraw() for user in users))


async def test_damaged_requests_that_are_well_signed_get_typed_refusals(deployment, monkeypatch):
    random, sign, outcomes = Random(2), Connection.sign, Counter()

    def sign_damaged(connection, *names, **parts):
        if parts and random.random() < 0.7:
            part = random.choice(list(parts))
            parts[part] = damaged(random, parts[part])
        return sign(connection, *names, **parts)

    async with World.open(deployment, clients=1, seed=2) as world:
        (actor,) = world.actors
        feed = actor.circle.people[0]
        for operation in [actor.circle.follow] * 4 + [actor.circle.post] * 8:
            await operation(random)
        work = [operation for _, operation in actor.operations.values()] + [
            lambda _: contribute(feed.connection, "jazz"),
            lambda _: feed.repost(*(post.id for post in delivered[:2])),
            lambda _: feed.followers(),
            lambda _: feed.lookup("ana"),
        ]
        delivered = (await feed.timeline()).posts
        monkeypatch.setattr(Connection, "sign", sign_damaged)
        for operation in work * 20:
            try:
                await operation(random)
            except HalfsightError as error:
                outcomes[type(error)] += 1
        monkeypatch.undo()
        await feed.withdraw()
    assert outcomes[InvalidInputError] > 30
    assert HalfsightError not in outcomes  # the type of an internal error
    assert not world.weather.setbacks
    runs.check_logs(deployment)


async def test_the_model_notices_what_a_server_loses_or_garbles(deployment):
    def damage(role, statement):
        with closing(sqlite3.connect(deployment.folder(role) / f"{role}.db", 10)) as db, db:
            assert db.execute(statement).rowcount

    random = Random(0)
    async with World.open(deployment, clients=1, seed=0) as world:
        circle = world.actors[0].circle
        for operation in [circle.follow] * 6 + [circle.post]:
            await operation(random)
        await world.train(random)
        await world.audit()

        damage("sp", "DELETE FROM entries WHERE position = (SELECT max(position) FROM entries)")
        with pytest.raises(IntegrityError, match="timeline has 0 posts"):
            await world.audit()

        damage("bob", "UPDATE records SET half = randomblob(16) WHERE kind LIKE 'row%'")
        await asyncio.to_thread(deployment.restart, "dealer")  # a new session reads the rows again
        with pytest.raises(IntegrityError, match="fit no state"):
            await world.audit()

        damage("ws", "UPDATE blind_shares SET share = x'01' || randomblob(length(share) - 1)")
        damage("ws", "UPDATE blind_shares SET share = CAST(share AS BLOB)")
        with pytest.raises(IntegrityError, match="the model favours"):
            await world.audit()


async def test_a_read_may_see_only_the_values_that_it_overlaps():
    history, write = History("first"), asyncio.Event()
    await history.change("second", asyncio.sleep(0))
    with history.reading() as across:
        third = asyncio.create_task(history.change("third", write.wait()))
        await asyncio.sleep(0)
        with history.reading() as during:
            write.set()
            await third
    with history.reading() as after:
        pass
    assert set(across) == set(during) == {"second", "third"}
    assert set(after) == {"third"}
