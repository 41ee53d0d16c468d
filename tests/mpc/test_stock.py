"""Correlations are used once, ordered ahead, and kept within a bound."""

import json

import numpy as np

from halfsight.mpc import supply
from halfsight.mpc.masks import Triple
from halfsight.mpc.shuffle import Shuffle
from tests.support.parties import both_back_ends, reveal, run_pair, share


def ordered(run):
    """How many units each order asked for."""
    return [sum(line[-1] for line in json.loads(order)) for order in run.dealer_saw[1]]


def jobs(*counts):
    async def protocol(party):
        taken = []
        for job in counts:
            taken += [await party.stock.take(Triple(64), count) for count in job]
            await party.stock.replenish()
        await party.stock.take(Triple(8), 0)  # waits until the dealer has read every order
        return np.concatenate(taken, axis=1)

    return protocol


@both_back_ends
async def test_no_unit_is_handed_out_twice_within_or_across_sessions(dealer):
    runs = [await run_pair(jobs([5, 1, 9], [0, 40], [3], [100, 2]), dealer) for _ in range(2)]
    for run in runs:
        a, b, product = reveal(run)
        assert (a * b == product).all()
    drawn = np.concatenate([shares.ravel() for run in runs for shares in run])
    assert len(set(drawn.tolist())) == 2 * 2 * 3 * 160


async def test_a_repeated_job_orders_what_it_used_and_no_more():
    run = await run_pair(jobs(*[[5000]] * 4))
    assert ordered(run)[:-1] == [5000, 10_000, 5000, 5000, 5000]
    assert run.dealer_saw[0] == []


async def test_what_a_job_uses_little_of_is_ordered_for_many_jobs_at_once():
    assert ordered(await run_pair(jobs(*[[2]] * 70)))[:-1] == [2, 64, 64, 64]


async def test_the_stock_is_bounded(monkeypatch):
    monkeypatch.setattr(supply, "MAX_AHEAD_BYTES", 8 * 30)
    assert ordered(await run_pair(jobs([50], [50])))[:-1] == [50, 30, 20, 30]


async def test_a_reserved_unit_is_ordered_once_and_only_if_there_is_room(monkeypatch):
    monkeypatch.setattr(supply, "MAX_AHEAD_BYTES", 8 + 3)

    async def protocol(party):
        for _ in range(2):
            await party.stock.reserve([Triple(64), Triple(32)])
        return np.stack(await party.stock.take(Triple(64)))

    run = await run_pair(protocol)
    a, b, product = reveal(run)
    assert a * b == product
    assert ordered(run) == [1]


async def test_with_no_dealer_a_reservation_replaces_work_on_the_old_size():
    async def protocol(party):
        await party.stock.take(Shuffle(5, (8,)))
        await party.stock.replenish()
        await party.stock.reserve([Shuffle(6, (8,))])
        await party.stock.work_ahead()
        before = party.rounds
        await party.stock.take(Shuffle(6, (8,)))
        return party.stock.wants_work(), party.rounds - before

    assert list(await run_pair(protocol, dealer=False)) == [(False, 0)] * 2


async def test_with_no_dealer_idle_work_leaves_a_job_only_its_online_part():
    x = share(np.arange(20_000))

    async def protocol(party):
        rounds = []
        for _ in range(2):
            before = party.rounds
            square = await party.product(x[party.index], x[party.index], 32)
            rounds.append(party.rounds - before)
            await party.stock.replenish()
            while party.stock.wants_work():
                await party.stock.work_ahead()
        return rounds, square

    (rounds, first), (_, second) = await run_pair(protocol, dealer=False)
    assert rounds[0] > rounds[1] == 1
    assert (reveal((first, second), 32) == np.arange(20_000) ** 2).all()
