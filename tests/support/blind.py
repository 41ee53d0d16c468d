"""The `blind` protocol on shares in one process, and contributors to a real deployment."""

import asyncio
import secrets
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from halfsight.bench.replay import quality
from halfsight.clients.feed import blind
from halfsight.clients.feed.recommender import Training
from halfsight.feed.blind import bundle, fixed, release
from halfsight.feed.blind.batch import Spool
from halfsight.feed.blind.layout import MIN_ROWS
from halfsight.feed.blind.settings import Settings
from halfsight.feed.blind.training import Outcome, Run
from halfsight.feed.features import FEATURES
from halfsight.feed.history import PASSED, Group
from halfsight.feed.posts import Post
from halfsight.feed.ranker import Ranker
from tests.support.parties import reveal, run_pair


@dataclass(repr=False)
class Shared:
    """What a run gave, and the secret vectors that it started from."""

    outcome: Outcome
    common: object
    priors: list
    start: np.ndarray
    traffic: object


async def train_on_shares(uploads, settings=None):
    async def protocol(party):
        with closing(Spool()) as bundles, closing(Spool()) as scratch:
            for upload in uploads:
                own = upload[1 + party.index]
                bundle.check(upload.shared, own, party.index)
                bundles.append(upload.shared + own)
            run = Run(party, settings or Settings(), bundles, scratch, lambda *_: None)
            start = run.model.people.copy()
            outcome = await run.train()
            return outcome, [share async for step in run.release() for share in step], start

    traffic = await run_pair(protocol)
    outcomes, shares, starts = zip(*traffic, strict=True)
    assert outcomes[0] == outcomes[1]
    common, *priors = map(release.prior, map(release.join, *shares))
    return Shared(outcomes[0], common, priors, reveal(starts) / 2**fixed.SUM, traffic)


def samples_of(readers):
    return [bundle.Sample.of(reader.history.groups, MIN_ROWS) for reader in readers.values()]


def model_quality(readers, priors):
    """The MAP of the servers' model alone, given a prior for each reader in order."""
    own = dict(zip(readers, priors, strict=False))
    return quality(readers, lambda u, r: Ranker(r.history, own[u], refine=False).scores(r.heldout))


def crafted_tau(extent, random):
    """Routes that pass the servers' checks and follow no plan."""
    sizes = extent.picks, extent.picks, extent.slots
    parts = [random.permutation(extent.domain(route))[:size] for route, size in enumerate(sizes)]
    return np.concatenate(parts).astype("<u2").tobytes()


def post(*words, publisher="somebody"):
    return Post(publisher, words, bytes(FEATURES))


JAZZ, CHESS = post("saxophone", "quartet", "improvise"), post("checkmate", "endgame", "stalemate")


def taste(number, groups=8):
    """Even users repost jazz and pass over chess, and odd users do the opposite."""
    liked, passed = (CHESS, JAZZ) if number % 2 else (JAZZ, CHESS)
    return [Group(liked, (passed,) * PASSED)] * groups


def lead_of_jazz(prior):
    return prior.words(JAZZ).sum() - prior.words(CHESS).sum()


async def newcomer(town):
    """The recommender of a new account."""
    return blind.BlindRecommender((await town.join(f"user{secrets.token_hex(4)}")).connection, None)


async def contribute(users):
    """Upload each user's `taste`."""
    offer = await users[0].offer()
    for number, user in enumerate(users):
        await user.contribute(taste(number), offer)


async def crowd(town, count=20):
    users = [await newcomer(town) for _ in range(count)]
    await contribute(users)
    return users


async def train(town, progress=lambda *_: None, **settings):
    return await blind.train(town.channel.connection, Training(**settings), progress)


async def started(town, **settings):
    """A run that has finished its first epoch."""
    running = asyncio.Event()

    def progress(stage, done, total):
        if stage == "Epoch 1":
            running.set()

    run = asyncio.create_task(train(town, progress, dimensions=4, **settings))
    run.add_done_callback(lambda _: running.set())
    await running.wait()
    assert not run.done()
    return run
