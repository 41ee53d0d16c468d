"""`blind` training on two local Ray clusters."""

import pytest

from halfsight.bench import generate
from halfsight.bench.replay import replay
from halfsight.deploy.local import local_deployment
from halfsight.errors import UnavailableError
from halfsight.feed.blind import twin
from halfsight.feed.blind.settings import Settings
from tests.support.blind import model_quality, newcomer, started, train
from tests.support.network import town_of


async def test_workers_reach_one_machines_map_and_a_lost_one_leaves_the_last_good_model():
    readers = replay(generate.community(users=48, reposts=8, topics=4))
    histories = [reader.history.groups for reader in readers.values()]
    alone = twin.train(histories, Settings(epochs=8))
    expected = model_quality(readers, map(alone.prior, range(len(histories))))

    async with local_deployment(jobs=["feed"], workers=2) as servers, town_of(servers) as town:
        users = [await newcomer(town) for _ in histories]

        async def contribute():
            for user, groups in zip(users, histories, strict=True):
                await user.contribute(groups, await user.offer())

        await contribute()
        trained = await train(town, epochs=8)
        models = [await user.fetch() for user in users]
        assert model_quality(readers, map(users[0].prior, models)) > expected - 0.03 > 0.55
        assert trained.details["validation"] == pytest.approx(alone.scores[-1], abs=0.2)

        await contribute()
        run = await started(town, epochs=200)
        victim, _ = (p for p in servers.descendants("ws") if p.name().startswith("ray::Worker"))
        victim.kill()
        with pytest.raises(UnavailableError):
            await run
        assert await users[0].fetch() == models[0]
        assert (await train(town, epochs=1, dimensions=4)).model != trained.model
