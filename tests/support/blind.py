"""The `blind` protocol on shares, with both servers and the dealer in one process."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from halfsight.bench.replay import quality
from halfsight.feed.blind import bundle, fixed, release
from halfsight.feed.blind.batch import Spool
from halfsight.feed.blind.layout import MIN_ROWS
from halfsight.feed.blind.settings import Settings
from halfsight.feed.blind.training import Outcome, Run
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
