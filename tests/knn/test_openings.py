"""What the methods open says nothing about the data."""

import random

import numpy as np
import pytest
from scipy.stats import chisquare, ks_2samp

from halfsight.knn import shuffle_select
from halfsight.knn.profile import join_label
from halfsight.knn.shape import Method, Shape
from halfsight.knn.vote import vote
from halfsight.mpc.session import Session
from tests.support.knn import run_knn
from tests.support.parties import both_back_ends, run_pair, share
from tests.support.views import assert_uniform

SHAPE = Shape(40, 3)
ROWS = 120


def all_alike(queries):
    return [set()] * ROWS, [0] * ROWS, [set()] * queries


def all_different(queries):
    rng = random.Random(1)
    sets = [set(rng.sample(range(40), rng.randrange(40))) for _ in range(ROWS + queries)]
    return sets[:ROWS], [rng.randrange(3) for _ in range(ROWS)], sets[ROWS:]


@both_back_ends
@pytest.mark.parametrize("method", [Method.THRESHOLD_KSELECT, Method.SORT_AND_SWAP])
async def test_the_papers_methods_send_the_same_sizes_on_any_data(method, dealer):
    runs = [
        (await run_knn(SHAPE, *data(2), 7, method, dealer))[1]
        for data in (all_alike, all_different)
    ]
    for party in range(2):
        first, second = ([len(message) for message in run.from_peer[party]] for run in runs)
        assert first == second
    assert runs[0].dealer_saw == runs[1].dealer_saw


@both_back_ends
@pytest.mark.parametrize("method", [Method.THRESHOLD_KSELECT, Method.SORT_AND_SWAP])
async def test_the_papers_methods_open_only_uniform_values(monkeypatch, method, dealer):
    """Uniform messages are not enough: the two messages of an opening must add up to noise."""
    opened = {"open": [], "open_words": [], "open_bits": []}
    if method is Method.SORT_AND_SWAP:
        opened["open_compound"] = []

    def spy(name):
        original = getattr(Session, name)

        async def recorded(self, shares, *bits):
            values = await original(self, shares, *bits)
            width = bits[0] if bits else 1 if name == "open_bits" else 64
            width = getattr(width, "bits", width)
            if self.index == 0:
                planes = values.reshape(-1, 1) >> np.arange(width, dtype=np.uint64) & 1
                opened[name].append(planes.astype(np.uint8).ravel())
            return values

        monkeypatch.setattr(Session, name, recorded)

    for name in opened:
        spy(name)
    await run_knn(SHAPE, *all_alike(24), 7, method, dealer)
    for parts in opened.values():
        assert_uniform(np.packbits(np.concatenate(parts))[:-1].tobytes())
        for bits in parts:
            assert abs(bits.mean() - 0.5) <= 3.5 / np.sqrt(len(bits))  # seven deviations


async def test_shuffle_select_finds_its_rows_at_uniform_places(monkeypatch):
    """Equal queries on equal rows have equal neighbours, and must still look unrelated."""
    search, found = shuffle_select._search, []

    def recorded(rows, k, budget):
        chosen = yield from search(rows, k, budget)
        found.append(tuple(sorted(chosen % ROWS)))
        return chosen

    monkeypatch.setattr(shuffle_select, "_search", recorded)
    await run_knn(SHAPE, *all_alike(400), 10)
    assert len(set(found)) == 400 == len(found) // 2
    assert chisquare(np.bincount(np.ravel(list(set(found))))).pvalue > 1e-9


async def test_shuffle_select_takes_as_many_comparisons_on_any_data(monkeypatch):
    search, counts = shuffle_select._search, []

    def recorded(*arguments):
        inner, count, result = search(*arguments), 0, None
        while True:
            try:
                pairs = inner.send(result)
            except StopIteration as stop:
                counts.append(count)
                return stop.value
            count += len(pairs)
            result = yield pairs

    monkeypatch.setattr(shuffle_select, "_search", recorded)
    for data in (all_alike, all_different):
        await run_knn(SHAPE, *data(400), 10)
    alike, different = (sorted(half)[::2] for half in (counts[:800], counts[800:]))
    assert len(set(alike)) > 20
    assert ks_2samp(alike, different).pvalue > 1e-9


async def test_the_dealers_seeds_and_the_opened_values_do_not_fix_a_labels_shares(monkeypatch):
    seeds = iter([b"a" * 16, b"b" * 16] * 2)
    monkeypatch.setattr("halfsight.mpc.dealer.new_seed", lambda: next(seeds))
    labels = share(np.tile([2, 2, 1], (30, 1)))
    runs = [await run_pair(lambda p: vote(p, SHAPE, labels[p.index], 2, 3)) for _ in range(2)]
    assert runs[0].from_peer == runs[1].from_peer
    assert runs[0].results[0] != runs[1].results[0]
    assert list(map(join_label, *runs[0])) == [2] * 30
