"""The analyses on made-up views: they must find a leak, and must not cry wolf."""

import numpy as np
import pytest

from halfsight.bench.privacy.data import cohorts, marks
from halfsight.bench.privacy.learning import learn
from halfsight.bench.privacy.matching import dictionary
from halfsight.bench.privacy.scoring import Gain
from halfsight.bench.privacy.views import SENT, channels
from halfsight.wire.profile import Role

PEOPLE = 96


@pytest.fixture
def random():
    return np.random.default_rng(0)


def topics(random):
    return marks([[topic] for topic in random.integers(4, size=PEOPLE)])


def noise(random):
    return [random.integers(2, size=(PEOPLE, width)) for width in (1, 8, 8, 64, 64, 512)]


def test_a_view_of_noise_gains_nothing_on_average_and_seldom_seems_to(random):
    gains = [learn(topics(random), [], noise(random), random).interval() for _ in range(60)]
    assert abs(np.mean([gain.value for gain in gains])) < 0.015
    assert sum(gain.low > 0 for gain in gains) <= 4


def test_one_faint_channel_is_found_among_many(random):
    secrets = topics(random)
    faint = np.tile(secrets, 16) + random.normal(0, 1.2, (PEOPLE, 64))
    view = [*noise(random) * 20, faint, *noise(random)]
    assert learn(secrets, [], view, random).interval(15).low > 0


def test_a_view_gets_no_credit_for_what_the_row_says(random):
    secrets = topics(random)
    gain = learn(secrets, [secrets], [secrets], random)
    assert gain.row == gain.view == 1
    assert gain.interval().low <= 0


@pytest.mark.parametrize("masked", [True, False])
def test_an_unmasked_opening_is_found_though_each_share_is_uniform(random, masked):
    likes = (random.random((2, PEOPLE // 2, 12)) < 0.3).astype(np.uint16)
    views = []
    for cohort in likes:
        mask, own = random.integers(1 << 16, size=(2, *cohort.shape), dtype=np.uint16)
        other = cohort + mask * masked - own
        views.append({"link:bob": [other.tobytes()], SENT: [own.tobytes()]})
    secrets = np.vstack(likes).astype(np.float32)
    gain = learn(secrets, [], channels(Role.ALICE, views, PEOPLE // 2), random)
    assert (gain.interval(15).low > 0) is not masked


def test_co_occurrence_names_words_that_frequency_cannot_tell_apart(random):
    """Each word has a companion, and the rarer 30 of the 40 are about equally frequent."""
    weights = np.append(1 / np.arange(1, 11), np.full(30, 0.05))
    companion = np.append(np.arange(10, 20), np.arange(30))

    def posts():
        drawn = random.choice(40, (6000, 3), p=weights / weights.sum())
        return [tuple({*words, *companion[words[:1]], *(words[1:2] % 7)}) for words in drawn]

    key = dictionary([frozenset(f"#{word}" for word in post) for post in posts()], posts())
    assert sum(symbol == f"#{word}" for symbol, word in key.items()) >= 34


def test_intervals_widen_with_the_number_of_comparisons():
    gain = Gain(row=0.5, decoy=0.5, view=0.53, error=0.01, units=100)
    assert gain.interval().low > 0 > gain.interval(15).low


def test_cohorts_are_equal_and_within_the_limit():
    assert cohorts(128, 128) == [slice(0, 128)]
    assert cohorts(131, 128) == [slice(0, 65), slice(65, 130)]
