"""The `blind` service on real servers: releases, their rules, and faults."""

import asyncio
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from halfsight.clients.account import Account
from halfsight.clients.admin import AdminClient
from halfsight.clients.feed import blind
from halfsight.clients.feed.recommender import Offer, Training
from halfsight.deploy.local import local_deployment
from halfsight.deploy.shaping import Shaping
from halfsight.errors import (
    AuthenticationError,
    BusyError,
    ConflictError,
    DeniedError,
    IntegrityError,
    InvalidInputError,
    NotReadyError,
    UnavailableError,
)
from halfsight.feed.blind import bundle
from halfsight.wire.v1.blind_pb2_grpc import BlindServiceStub
from tests.support import views
from tests.support.blind import contribute, crowd, lead_of_jazz, newcomer, started, taste, train
from tests.support.network import follows, texts, town_of

QUICK = {"epochs": 1, "dimensions": 4}


@pytest.fixture(scope="module")
def trained():
    """A deployment with a model in service, and the twenty accounts that it was trained on."""

    async def first_model(deployment):
        async with town_of(deployment) as town:
            users = await crowd(town, 19)
            with pytest.raises(NotReadyError, match="no model is in service"):
                await users[0].fetch()
            with pytest.raises(NotReadyError, match="after 1 more"):
                await train(town)
            users.append(await newcomer(town))
            await contribute(users)
            await train(town, epochs=8, dimensions=8)
            return [user.connection.account for user in users]

    with local_deployment(jobs=["feed"]) as deployment:
        yield deployment, asyncio.run(first_model(deployment))


@pytest.fixture
async def town(trained):
    async with town_of(trained[0]) as people:
        yield people


@pytest.fixture
def users(trained, town):
    return [blind.BlindRecommender(town.channel.as_account(a).connection, None) for a in trained[1]]


async def status(town):
    return await blind.status(town.channel.connection)


def sql(town, role, statement):
    with closing(sqlite3.connect(town.deployment.folder(role) / f"{role}.db", 10)) as db, db:
        return db.execute(statement).fetchall()


async def eventually(check):
    async with asyncio.timeout(60):
        while not await check():
            await asyncio.sleep(0.05)


async def idle(town):
    return not (await status(town)).training


async def test_each_user_gets_their_own_scores_and_a_newcomer_the_common_ones(town, users):
    jazz, chess, common = [u.prior(await u.fetch()) for u in (*users[:2], await newcomer(town))]
    assert lead_of_jazz(jazz) > 0.5 > abs(lead_of_jazz(common))
    assert lead_of_jazz(chess) < -0.5
    assert np.array_equal(jazz.feature_weights, common.feature_weights)


async def test_a_release_opens_only_for_the_request_that_asked(town, users):
    connection = users[0].connection
    asked, other = (user.connection.sign("blind.fetch", back=b"") for user in users[:2])
    shares = await connection.call(BlindServiceStub(connection.channel).Fetch, asked)
    views.assert_uniform(shares.front_share[1:])
    views.assert_uniform(asked.open(shares.sealed_back_share)[1:])
    with pytest.raises(IntegrityError):
        other.open(shares.sealed_back_share)
    stranger = town.channel.as_account(Account.generate("stranger"))
    with pytest.raises(AuthenticationError):
        await blind.BlindRecommender(stranger.connection, None).fetch()


async def test_only_an_admin_trains_or_resizes(users):
    for act in blind.train, blind.configure:
        with pytest.raises(DeniedError):
            await act(users[0].connection, Training(rows=4096))


async def test_a_bad_upload_is_refused_by_either_server_and_changes_nothing(town, users):
    before, good = await status(town), bundle.split(bundle.Sample.of(taste(0), 4096))
    for bad in (
        good._replace(shared=good.shared[:-2] + good.shared[-4:-2]),
        good._replace(front=good.front[:-1]),
        good._replace(back=good.back + b"\0"),
    ):
        with pytest.raises(InvalidInputError):
            await blind.upload(users[0].connection, bad)
    with pytest.raises(ConflictError, match="4,096 rows"):
        await users[0].contribute(taste(0), Offer("8192", "", False))
    assert await status(town) == before


async def test_each_server_counts_changed_bundles_for_itself(town, users):
    await contribute(users[:19])
    await contribute(users[:19])
    assert (await status(town)).needed == 1
    ((version,),) = sql(town, "sp", "SELECT version FROM blind_models")
    sql(town, "sp", "UPDATE blind_models SET version = 0")  # an SP that forgets its last release
    assert (await status(town)).needed == 0
    with pytest.raises(NotReadyError, match="after 1 more"):
        await train(town, **QUICK)
    sql(town, "sp", f"UPDATE blind_models SET version = {version}")


async def test_a_learning_rate_of_ten_leaves_the_last_good_model(town, users):
    await contribute(users)
    before = await users[0].offer(), await users[0].fetch()
    with pytest.raises(InvalidInputError, match="rejected"):
        await train(town, rate=10, dimensions=8)
    assert (await users[0].offer(), await users[0].fetch()) == before
    assert "rejected" in (await status(town)).last_run


async def test_service_goes_on_during_a_run_and_leaving_stops_it(town, users):
    await contribute(users)
    ana, bo = await town.people("ana", "bo")
    before = await users[0].fetch()
    run = await started(town, epochs=200)
    await follows(ana, bo)
    await bo.post("meanwhile")
    await contribute(users[:1])
    assert (await texts(ana), await users[0].fetch()) == (["meanwhile"], before)
    assert (await status(town)).training.startswith("Epoch")
    with pytest.raises(BusyError, match="in progress"):
        await train(town)
    run.cancel()
    await eventually(lambda: idle(town))
    assert ((await status(town)).last_run, await users[0].fetch()) == ("interrupted", before)


@pytest.mark.parametrize("role", ["sp", "ws", "dealer"])
async def test_a_server_killed_during_a_run_leaves_the_last_good_model(town, users, role):
    await contribute(users)
    before = await users[0].fetch()
    run = await started(town, epochs=200)
    town.deployment.kill(role)
    with pytest.raises(UnavailableError):
        await run
    await asyncio.to_thread(town.deployment.start, role)
    assert await users[0].fetch() == before
    assert (await status(town)).needed == 0


async def test_a_ws_that_missed_the_adoption_catches_up(town, users):
    await contribute(users)
    await train(town, **QUICK)
    before = await users[0].fetch()
    sql(town, "ws", "UPDATE blind_models SET state = 2")  # stored, not yet in service
    assert await users[0].fetch() == before
    assert sql(town, "ws", "SELECT state FROM blind_models") == [(3,)]


async def test_own_scores_go_with_a_withdrawal_a_deletion_or_a_reset_of_keys(town, users):
    early, late, deleted, reset = await crowd(town, 4)
    await contribute(users)
    run = await started(town, epochs=12)
    await early.withdraw()
    assert not run.done()
    assert (await run).details["bundles"] == 24
    common = await (await newcomer(town)).fetch()
    assert await early.fetch() == common != await late.fetch()

    name = reset.connection.account.name
    successor = town.channel.as_account(Account.generate(name))
    async with AdminClient.connect(
        town.deployment.profile, town.channel.account, job="feed"
    ) as admin:
        await successor.register(await admin.reset_keys(name))
    assert await blind.fetch(successor.connection) == common

    own = {r: sql(town, r, "SELECT share FROM blind_shares") for r in ("sp", "ws")}
    await late.withdraw()
    await late.withdraw()
    await successor.withdraw()
    await town.channel.as_account(deleted.connection.account).delete_account()
    assert (await late.fetch(), (await late.offer()).contributed) == (common, False)
    assert (await status(town)).bundles == 20
    for role, shares in own.items():
        gone = set(shares) - set(sql(town, role, "SELECT share FROM blind_shares"))
        assert len(gone) == 3
        stored = views.stored_bytes(town.deployment.folder(role))
        views.assert_absent([share[5000:5032] for (share,) in gone], [stored])


@pytest.mark.parametrize("role", ["sp", "ws"])
async def test_after_a_restore_no_half_of_one_model_meets_a_half_of_another(
    town, users, role, tmp_path
):
    await contribute(users)
    sql(town, role, f"VACUUM INTO '{tmp_path / 'backup'}'")
    await train(town, **QUICK)
    await asyncio.to_thread(town.deployment.stop, role)
    shutil.copyfile(tmp_path / "backup", town.deployment.folder(role) / f"{role}.db")
    await asyncio.to_thread(town.deployment.start, role)
    with pytest.raises(NotReadyError, match="no model is in service"):
        await users[0].fetch()
    with pytest.raises(NotReadyError, match="after 20 more"):
        await train(town, **QUICK)
    await contribute(users)
    assert (await train(town, **QUICK)).model == (await users[0].offer()).model


async def test_the_old_model_serves_until_enough_have_rebuilt_for_a_larger_table(town, users):
    admin, before = town.channel.connection, await users[0].fetch()
    await blind.configure(admin, Training(rows=8192))
    offer = await users[0].offer()
    assert (offer.form, offer.contributed) == ("8192", False)
    await contribute(users[:12])
    now = await status(town)
    assert (now.bundles, now.outdated, now.needed, now.model_rows) == (12, 8, 8, 4096)
    assert await users[0].fetch() == before
    for rows in 4096, 8193:
        with pytest.raises(InvalidInputError, match="can only grow"):
            await blind.configure(admin, Training(rows=rows))
    await contribute(users)
    await train(town, **QUICK)
    assert len(users[0].prior(await users[0].fetch()).scores) == 8192


async def test_a_schedule_trains_over_slow_links():
    overrides = {"sp": {"blind": {"train_every_s": 0.2, "training": QUICK}}}
    slow = Shaping(round_trip_ms=50, megabits_per_s=20)
    async with (
        local_deployment(jobs=["feed"], overrides=overrides, shaping=slow) as deployment,
        town_of(deployment) as town,
    ):
        users = await crowd(town)

        async def released():
            return (await status(town)).last_run == "released"

        await eventually(released)
        assert users[0].prior(await users[0].fetch()).scores.any()


async def test_without_a_dealer_training_is_refused_and_the_device_ranks_alone():
    async with (
        local_deployment(jobs=["feed"], dealer=False) as deployment,
        town_of(deployment) as town,
    ):
        ana, bo = await town.people("ana", "bo")
        await follows(ana, bo)
        liked = await bo.post("saxophone quartet")
        await bo.post("checkmate endgame")
        await ana.sync()
        await ana.repost(liked)
        for refused in ana.contribute, lambda: train(town):
            with pytest.raises(NotReadyError, match="needs a dealer"):
                await refused()
        later = [await bo.post(text) for text in ("a saxophone solo", "a checkmate puzzle")]
        await ana.sync()
        posts = {post.id: post for post in (await ana.read(*later)).posts}
        jazz, chess = (await ana.scorer()).scores([posts[id] for id in later])
        assert jazz > chess
