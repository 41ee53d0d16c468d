"""Peers that are absent, frozen, stuck, stopping or far away."""

import asyncio
import time

import pytest

from halfsight.deploy import probe
from halfsight.deploy.shaping import Shaping
from halfsight.errors import BusyError, UnavailableError
from halfsight.wire.profile import Job, Role
from tests.support.deployment import connected, do, toy_deployment

QUICK = {
    "timeouts": {"connect_s": 1.0, "silence_s": 1.0, "stall_s": 2.0},
    "requests": {"max_arriving": 4, "max_held_bytes": 10_000_000, "arrival_s": 3.0},
}


@pytest.fixture(scope="module")
def toy():
    with toy_deployment(overrides=dict.fromkeys([*Job.KNN.pair, Role.DEALER], QUICK)) as running:
        yield running


@pytest.fixture
async def alice(toy):
    async with connected(toy.profile.knn.front, silence_s=1) as connection:
        toy.start()
        assert await eventually(connection) == "25"
        yield connection


async def eventually(connection):
    async with asyncio.timeout(30):
        while True:
            try:
                return await do(connection, "square 5")
            except UnavailableError:
                await asyncio.sleep(0.1)


@pytest.mark.parametrize("role", [Role.BOB, Role.DEALER])
async def test_an_absent_peer_is_named_to_every_caller_and_service_resumes(toy, alice, role):
    toy.kill(role)
    await asyncio.sleep(0.2)
    async with asyncio.timeout(10):  # Twenty waits in a row would take longer.
        asks = [do(alice, "square 5") for _ in range(20)]
        failures = await asyncio.gather(*asks, return_exceptions=True)
    assert all(isinstance(failure, UnavailableError) for failure in failures)
    assert all(str(toy.homes[role].endpoint()) in str(failure) for failure in failures)
    front = toy.homes[Role.ALICE]
    assert not probe.is_serving(front, front.endpoint(), role)
    toy.start(role)
    assert await eventually(alice) == "25"


@pytest.mark.parametrize("role", [Role.ALICE, Role.BOB, Role.DEALER])
async def test_a_frozen_server_is_named_within_seconds_and_service_resumes(toy, alice, role):
    toy.freeze(role)
    try:
        with pytest.raises(UnavailableError, match=str(toy.homes[role].endpoint())):
            async with asyncio.timeout(10):
                await do(alice, "square 5")
    finally:
        toy.thaw(role)
    assert await eventually(alice) == "25"


async def test_a_live_peer_that_never_answers_is_given_up(alice):
    with pytest.raises(UnavailableError, match=r"bob at .* made no progress for 2 s"):
        await do(alice, "hang")
    assert await do(alice, "square 6") == "36"


async def test_a_server_that_is_only_busy_outlasts_the_silence_limit(alice):
    assert await do(alice, "back block 2") == "0"


async def test_a_flood_of_large_requests_is_refused_in_bounded_memory(toy, alice):
    before = toy.peak_memory()[Role.ALICE]
    command = "keep " + "x" * 3_000_000
    outcomes = await asyncio.gather(
        *(do(alice, command) for _ in range(100)), return_exceptions=True
    )
    refusals = [outcome for outcome in outcomes if outcome != "None"]
    assert 0 < len(refusals) < 100
    assert all(isinstance(r, BusyError) and "limit of" in str(r) for r in refusals), refusals
    assert toy.peak_memory()[Role.ALICE] - before < 150e6  # The flood is 300 MB.


async def test_callers_that_send_nothing_lose_their_turn(alice):
    silent = [alice.channel.stream_unary("/toy.Toy/Do")() for _ in range(4)]
    await asyncio.sleep(0.2)
    with pytest.raises(BusyError, match="4 requests arriving"):
        await do(alice, "begun")
    for call in silent:
        assert "to arrive" in await call.details()
    assert await do(alice, "square 6") == "36"


async def test_sigterm_lets_calls_finish(toy, alice):
    call = asyncio.create_task(do(alice, "slow"))
    await asyncio.sleep(0.3)
    await asyncio.to_thread(toy.stop)
    assert await call == "done"
    assert [toy.kill(role) for role in toy.roles] == [0, 0, 0]
    assert '"level": "error"' not in "".join(map(toy.log, toy.roles))


async def test_slow_links_work_under_default_settings():
    with toy_deployment(shaping=Shaping(round_trip_ms=50, megabits_per_s=20)) as toy:
        async with connected(toy.profile.knn.front) as alice:
            assert await do(alice, "square 5") == "25"
            start = time.monotonic()
            assert await do(alice, "echo 2000000") == "True"
            assert time.monotonic() - start > 2 * 2e6 * 8 / 20e6
