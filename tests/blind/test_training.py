"""Whole runs on shares, against the plaintext twin and against bundles built to do harm."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from halfsight.bench import baselines, generate
from halfsight.bench.replay import replay
from halfsight.feed.blind import bundle, twin
from halfsight.feed.blind import settings as rules
from halfsight.feed.blind.layout import MIN_ROWS, Layout
from halfsight.feed.blind.settings import Settings
from halfsight.feed.posts import word_row
from tests.support.blind import (
    crafted_tau,
    lead_of_jazz,
    model_quality,
    post,
    samples_of,
    taste,
    train_on_shares,
)


def on_shares(samples, settings=None, extra=()):
    return asyncio.run(train_on_shares([*map(bundle.split, samples), *extra], settings))


def assert_tracks(shared, model):
    plain = [model.prior(None), *map(model.prior, range(len(shared.priors)))]
    ours, theirs = (
        np.array([p.scores for p in ps]) for ps in ([shared.common, *shared.priors], plain)
    )
    assert np.linalg.norm(ours - theirs) < 0.03 * np.linalg.norm(theirs)
    assert shared.common.feature_weights == pytest.approx(model.weights, abs=0.005)
    assert shared.common.alpha == pytest.approx(model.alpha, abs=0.02)
    assert shared.outcome.scores == pytest.approx(model.scores, abs=0.02)


@pytest.fixture(scope="module")
def sparse():
    """Two steps' worth of users, each with too few reposts to learn from alone."""
    readers = replay(generate.community(users=130, reposts=6, words=3, topics=4, vocabulary=100))
    samples = samples_of(readers)
    return readers, samples, on_shares(samples)


def test_the_shared_model_tracks_its_twin(sparse):
    _, samples, shared = sparse
    settings = Settings(epochs=len(shared.outcome.scores))
    assert_tracks(shared, twin.fit(samples, settings, shared.start))


def test_with_few_reposts_it_beats_features_alone_and_own_history_alone(sparse):
    readers, _, shared = sparse
    quality = model_quality(readers, shared.priors)
    assert quality > baselines.features_alone(readers) + 0.05
    assert quality > baselines.own_history(readers) + 0.05


def test_alpha_follows_whether_publishers_matter():
    def alpha(**community):
        readers = replay(generate.community(users=120, reposts=8, **community))
        return twin.train([reader.history.groups for reader in readers.values()]).alpha

    assert alpha(publisher_taste=1.0) > max(rules.START_ALPHA, alpha(words=4)) + 0.3


def test_a_run_stops_once_validation_stalls_and_never_runs_for_ever():
    settings, rising = Settings(), [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
    assert not any(map(settings.is_last, ([0.1] * 3, [0.01] * 9, rising)))
    assert all(map(settings.is_last, ([*rising, 0.605], [*rising, 0.5], [-0.4] * 4)))
    assert settings.is_last([epoch / 50 for epoch in range(29)])
    assert [Settings(epochs=2).is_last(scores) for scores in ([], [0.0])] == [False, True]


@pytest.fixture(scope="module")
def opposed():
    """Half like jazz and half chess. Four bundles have one rare word, and five another."""
    histories = [taste(number, 7) for number in range(20)]
    for word, count in ("fourfold", 4), ("fivefold", 5):
        for number in range(count):
            histories[number] += [replace(histories[number][0], reposted=post(word))] * 3
    samples = [bundle.Sample.of(groups, MIN_ROWS) for groups in histories]
    settings = Settings(dimensions=8, epochs=6)
    return samples, settings, on_shares(samples, settings)


def test_opposite_tastes_get_opposite_rankings(opposed):
    leads = [lead_of_jazz(prior) for prior in opposed[2].priors]
    assert min(leads[::2]) > 0.5
    assert max(leads[1::2]) < -0.5


def test_rows_that_fewer_than_five_bundles_touch_are_zero(opposed):
    scores = np.array([prior.scores for prior in [opposed[2].common, *opposed[2].priors]])
    assert not scores[:, word_row("fourfold", MIN_ROWS)].any()
    assert scores[:6, word_row("fivefold", MIN_ROWS)].all()
    assert np.count_nonzero(scores.any(0)) == 8  # that word, the two topics' and a publisher


def test_a_crowd_that_all_agree_does_not_overshoot():
    samples = [bundle.Sample.of(taste(number % 3, 6), MIN_ROWS) for number in range(48)]
    first = on_shares(samples, Settings(dimensions=4, epochs=1))
    assert_tracks(first, twin.fit(samples, Settings(dimensions=4, epochs=1), first.start))
    model = twin.train([taste(number % 3) for number in range(128)], Settings(epochs=6))
    leads = [lead_of_jazz(model.prior(user)) for user in range(3)]
    assert 5 > leads[0] > 0 > leads[1] > -5


def test_every_run_starts_from_fresh_values(opposed):
    samples, settings, shared = opposed
    again = on_shares(samples, replace(settings, epochs=1))
    assert abs(np.corrcoef(shared.start[:, 1:].ravel(), again.start[:, 1:].ravel())[0, 1]) < 0.5


@pytest.fixture(scope="module")
def village():
    readers = replay(generate.community(users=48, reposts=8, topics=4))
    return readers, samples_of(readers)


def test_given_settings_are_followed(village):
    settings = Settings(dimensions=8, rate=0.1, epochs=4, alpha=1.0, regularisation=2)
    shared = on_shares(village[1], settings)
    assert (len(shared.outcome.scores), shared.common.alpha, shared.start.shape[1]) == (4, 1, 8)
    assert_tracks(shared, twin.fit(village[1], settings, shared.start))


def test_a_learning_rate_of_ten_is_rejected(village):
    assert not on_shares(village[1], Settings(rate=10)).outcome.sound


def wrecker(weight, *, contradictory=False, features=0):
    """The largest bundle, in which every post repeats one of two much-used words."""
    layout = Layout(MIN_ROWS, 128)
    reads = np.full((128, 5, 33), word_row("the", MIN_ROWS))
    reads[:, 0] = word_row("a", MIN_ROWS)
    levels = np.full((128, 5, 14), features, np.uint8)
    levels[:, 0] = 0
    if contradictory:
        reads[1::2] = reads[1::2][:, [1, 0, 0, 0, 0]]
    weights = np.full(layout.posts, weight, np.uint8)
    return bundle.Sample(layout, reads.reshape(-1, 33), weights, levels.reshape(-1, 14))


def random_bytes(random):
    """Crafted routes, with noise for seeds and shares."""
    honest = bundle.split(wrecker(1))
    tau = crafted_tau(Layout(MIN_ROWS, 128).extent, random)
    return bundle.Upload(honest.shared[:7] + tau, *(random.bytes(len(own)) for own in honest[1:]))


def test_bundles_built_to_wreck_training_leave_everyone_elses_map(village):
    readers, samples = village
    wreckers = [
        wrecker(255, features=63),
        wrecker(255, contradictory=True),
        wrecker(4, contradictory=True),
    ]
    extra = [*map(bundle.split, wreckers), random_bytes(np.random.default_rng(0))]
    attacked = on_shares(samples, extra=extra)
    clean = twin.fit(samples, Settings(), attacked.start[: len(samples)])
    expected = model_quality(readers, map(clean.prior, range(len(samples))))
    assert attacked.outcome.sound
    assert model_quality(readers, attacked.priors) > expected - 0.02 > 0.55


def small(reads, weights):
    """A bundle of eight groups with no features, from arrays by group, post and slot."""
    features = np.zeros((40, 14), np.uint8)
    return bundle.Sample(Layout(MIN_ROWS, 8), reads.reshape(40, 33), weights.ravel(), features)


def test_a_bundle_that_reads_a_rare_row_learns_nothing_from_it(opposed):
    samples, settings, _ = opposed
    reads, weights = np.full((8, 5, 33), -1), np.zeros((8, 5), np.uint8)
    reads[:, 0, 0], weights[:, 0] = word_row("fourfold", MIN_ROWS), 64
    shared = on_shares([*samples[1:], small(reads, weights)], settings)  # it is the fourth
    assert abs(lead_of_jazz(shared.priors[-1]) - lead_of_jazz(shared.common)) < 0.2


def test_one_bundle_cannot_steer_alpha_far(village):
    # It trains a row as a word, and holds out a group in which that row is a winning publisher.
    reads, weights = np.full((8, 5, 33), -1), np.zeros((8, 5), np.uint8)
    reads[:7, 0, 0] = reads[7, 0, -1] = reads[7, 1:, :-1] = word_row("comet", MIN_ROWS)
    weights[:7, 0] = weights[7, 1:] = 255
    honest, start = village[1][:20], twin.new_start(21, Settings())
    clean = twin.fit(honest, Settings(epochs=12), start[:20])
    steered = twin.fit([*honest, small(reads, weights)], Settings(epochs=12), start)
    assert steered.alpha - clean.alpha < 0.3


def test_a_few_contrary_bundles_cannot_veto_users_with_one_repost():
    honest, contrary = (bundle.Sample.of(groups, MIN_ROWS) for groups in (taste(0, 1), taste(1)))
    contrary.weights[:] //= 4
    assert on_shares([honest] * 20 + [contrary] * 4, Settings(dimensions=2, epochs=1)).outcome.sound


def test_the_norm_bounds_are_what_stops_them(village, monkeypatch):
    readers, samples = village
    start = np.random.default_rng(0).normal(0, 0.03, (len(samples) + 1, 32))

    def quality():
        model = twin.fit([*samples, wrecker(255, contradictory=True)], Settings(epochs=10), start)
        return model_quality(readers, map(model.prior, range(len(samples))))

    bounded = quality()
    for bounds in "GRADIENT_BOUNDS", "MOVE_BOUNDS":
        monkeypatch.setattr(rules, bounds, (np.inf,) * 3)
    monkeypatch.setattr(rules, "USER_BOUND", np.inf)
    assert quality() < bounded - 0.05


def test_gradients_are_halved_and_zeroed_as_in_the_twin(village):
    # Norms of 4, 12, 28 and 60, and one near the greatest that a bundle can reach.
    samples = [*village[1][:20], *map(wrecker, (1, 3, 7, 15, 255))]
    for sample in samples[20:]:
        sample.reads[:, -1] = -1
    settings = Settings(epochs=2)
    shared = on_shares(samples, settings)
    assert_tracks(shared, twin.fit(samples, settings, shared.start))
