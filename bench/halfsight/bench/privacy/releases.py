"""What comparing `blind` releases shows to someone with an account, and what noise would change.

This takes hundreds of trainings, so the plaintext twin stands in for the servers. It follows the
same rules. The one that it lacks, a release's need of changed bundles, is kept by the scenarios.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls
from scipy.stats import t

from halfsight.bench.privacy.data import require_people
from halfsight.bench.privacy.scoring import CONFIDENCE
from halfsight.bench.replay import Reader, quality
from halfsight.bench.report import Spread
from halfsight.clients.progress import Progress
from halfsight.feed.blind import settings as rules
from halfsight.feed.blind import twin
from halfsight.feed.blind.bundle import Sample
from halfsight.feed.blind.layout import MIN_ROWS
from halfsight.feed.posts import word_row
from halfsight.feed.ranker import Ranker

NOISES = 0.0, 0.003, 0.03, 0.3
"""Deviations of the Gaussian noise added to each entry of the table after each step."""

_MAP_TRAININGS = 3
_BUSY_PAIRS = 2
_LIFTS = 0, *np.geomspace(0.0003, 0.1, 12)  # With none, the releases are ignored.


class Scenario(StrEnum):
    BUSY = f"1 account; {rules.MIN_CHANGED} people change"
    QUIET = f"{rules.MIN_CHANGED} accounts; 1 person changes"
    AVERAGED = f"{rules.MIN_CHANGED} accounts; 1 person changes; averaged"


class Recovered(NamedTuple):
    share: float
    """Of the rows of a new repost's words."""
    gain: Spread
    """Over guessing the most frequent rows, with its interval."""


@dataclass(frozen=True)
class Outcome:
    noise: float
    recovered: dict[Scenario, Recovered]
    shared_map: Spread | None
    refined_map: Spread | None


class Trials:
    """Each person's latest repost is the change: their bundle is either without it, or with it.

    With one account, a watcher sees the changes of all who made the release possible at once.
    With enough accounts to cause releases by uploading again, they may catch one change alone,
    and average several releases from before and after it.
    """

    def __init__(
        self, readers: Mapping[str, Reader], people: int, targets: int, pairs: int
    ) -> None:
        able = sorted(user for user, reader in readers.items() if len(reader.history.groups) > 1)
        require_people(len(able), "accounts with two reposts")
        users = Random(0).sample(able, min(people, len(able)))
        self.readers = {user: readers[user] for user in users}
        self._targets, self._pairs = min(targets, len(users)), pairs
        histories = [reader.history.groups for reader in self.readers.values()]
        self._before = [Sample.of(groups[:-1], MIN_ROWS) for groups in histories]
        self._after = [Sample.of(groups, MIN_ROWS) for groups in histories]
        self._rows = [{word_row(w, MIN_ROWS) for w in g[-1].reposted.words} for g in histories]
        reads = np.concatenate([sample.reads[:, :-1].ravel() for sample in self._before])
        self._frequencies = np.bincount(reads[reads >= 0], minlength=MIN_ROWS)
        self._random = np.random.default_rng()

    def outcomes(self, noises: Sequence[float], progress: Progress) -> Iterator[Outcome]:
        each = self._pairs * (1 + self._targets) + _BUSY_PAIRS
        total, done = each * len(noises), 0

        def train(changed: Sequence[int], noise: float) -> twin.Model:
            nonlocal done
            samples = [*self._before]
            for person in changed:
                samples[person] = self._after[person]
            progress("Comparing releases", done := done + 1, total)
            return self._train(samples, noise)

        for noise in noises:
            models = [train((), noise) for _ in range(self._pairs)]
            before = list(map(_common, models))
            rises: dict[Scenario, list[twin.Floats]] = {scenario: [] for scenario in Scenario}
            for start in range(0, _BUSY_PAIRS * rules.MIN_CHANGED, rules.MIN_CHANGED):
                after = [_common(train(range(start, start + rules.MIN_CHANGED), noise))]
                rises[Scenario.BUSY] += [_rise(before[:1], after)] * rules.MIN_CHANGED
            for person in range(self._targets):
                after = [_common(train([person], noise)) for _ in range(self._pairs)]
                rises[Scenario.QUIET].append(_rise(before[:1], after[:1]))
                rises[Scenario.AVERAGED].append(_rise(before, after))
            recovered = {scenario: self._recovered(each) for scenario, each in rises.items()}
            yield Outcome(noise, recovered, self._map(models, False), self._map(models, True))

    def _train(self, samples: Sequence[Sample], noise: float) -> twin.Model:
        def disturb(model: twin.Model) -> None:
            if noise:
                model.table += self._random.normal(0, noise, model.table.shape)

        settings = rules.Settings()
        return twin.fit(samples, settings, twin.new_start(len(samples), settings), disturb)

    def _recovered(self, rises: Sequence[twin.Floats]) -> Recovered:
        """For the first people in turn. How far a repost lifts a row is fitted on the others."""
        shares = np.array([self._shares(rise, person) for person, rise in enumerate(rises)])
        chosen = (shares.sum(0) - shares).argmax(1)
        found = shares[np.arange(len(shares)), chosen]
        error = (found - shares[:, 0]).std(ddof=1) / np.sqrt(len(found))
        reach = float(error * t.isf((1 - CONFIDENCE) / 2, len(found) - 1))
        gain = float(found.mean() - shares[:, 0].mean())
        return Recovered(float(found.mean()), Spread(gain, gain - reach, gain + reach))

    def _shares(self, rise: twin.Floats, person: int) -> list[float]:
        """For each of `_LIFTS`, the share of a post's n rows among the n likeliest.

        A row's odds start from its frequency. Its rise is taken to be normal, with a variance
        that grows with that frequency, and a mean that is the lift if the post has the row.
        """
        rows, counts = self._rows[person], self._frequencies
        released = rise != 0
        if not (rows and released.any()):
            return [0.0] * len(_LIFTS)
        terms = np.column_stack([np.ones(len(counts)), counts, np.square(counts)])
        weights = 1 / (counts[released, None] + 1)
        fitted = nnls(terms[released] * weights, np.square(rise[released]) * weights[:, 0])[0]
        variances = (terms @ fitted).clip(1e-12)
        shares = []
        for lift in _LIFTS:
            odds = np.log(counts + 0.1) + released * lift * (rise - lift / 2) / variances
            shares.append(len(rows.intersection(np.argsort(-odds)[: len(rows)].tolist())))
        return [hits / len(rows) for hits in shares]

    def _map(self, models: Sequence[twin.Model], refine: bool) -> Spread | None:
        if not any(any(reader.reposted) for reader in self.readers.values()):
            return None
        places = {user: place for place, user in enumerate(self.readers)}

        def of(model: twin.Model) -> float:
            def score(user: str, reader: Reader) -> NDArray[np.float64]:
                ranker = Ranker(reader.history, model.prior(places[user]), refine=refine)
                return ranker.scores(reader.heldout)

            return quality(self.readers, score)

        return Spread.of(map(of, islice(models, _MAP_TRAININGS)))


def _common(model: twin.Model) -> twin.Floats:
    """What any account is given, with or without a bundle."""
    return model.prior(None).scores


def _rise(before: Sequence[twin.Floats], after: Sequence[twin.Floats]) -> twin.Floats:
    """How each row's score rose, beyond a change of scale such as another epoch brings."""
    old, new = np.mean(before, axis=0), np.mean(after, axis=0)
    rise: twin.Floats = new - old * (new @ old) / (old @ old or 1)
    return rise
