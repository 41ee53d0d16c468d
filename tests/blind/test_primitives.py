"""Routing, matrix products and norms on shares: their results, their costs and what they open."""

import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halfsight.errors import InvalidInputError
from halfsight.mpc import routes
from halfsight.mpc.narrow import narrowed
from halfsight.mpc.prg import new_seed
from halfsight.mpc.products import ProductMasks, Products
from halfsight.mpc.routes import EMPTY, Extent
from halfsight.mpc.routing import GATHER, SCATTER, RouteMasks, Routing
from halfsight.mpc.squares import SquareMasks, sums_of_squares
from tests.support import views
from tests.support.blind import crafted_tau
from tests.support.parties import reveal, run_pair, share


def split(values):
    return [narrowed(part) for part in share(values)]


def join(shares):
    return (shares[0] + shares[1]).view(np.int32)


def sent(run):
    """Bytes between the parties, and bytes from the dealer."""
    return [
        sum(len(m) for link in links for m in link) for links in (run.from_peer, run.from_dealer)
    ]


def opened(run):
    """What the first exchange opened."""
    return join([np.frombuffer(link[0], "<u4") for link in run.from_peer]).tobytes()


def there_and_back(rows, slots, seeds, taus, tables, values):
    """Gather from the tables, and scatter the values."""
    spec = RouteMasks(rows, tuple(slots), GATHER + SCATTER)
    tables, values = split(tables), split(values)

    async def protocol(party):
        own = b"".join(pair[party.index] for pair in seeds)
        routing = Routing(party, spec, own, taus)
        gathered = await routing.gather(tables[party.index])
        return gathered, await routing.to_rows(await routing.sum_slots(values[party.index]))

    run = asyncio.run(run_pair(protocol))
    return *map(join, zip(*run, strict=True)), run


def planned(reads, rows):
    seeds = [(new_seed(), new_seed()) for _ in reads]
    taus = [routes.plan(np.array(r), rows, pair)[0] for r, pair in zip(reads, seeds, strict=True)]
    return [len(r) for r in reads], seeds, taus


@given(st.data(), st.integers(1, 12))
def test_gather_reads_each_slots_row_and_scatter_adds_to_it(data, rows):
    slots = st.lists(st.integers(EMPTY, rows - 1), min_size=1, max_size=30)
    reads = data.draw(st.lists(slots, min_size=1, max_size=4))
    users = np.repeat(np.arange(len(reads)), [len(r) for r in reads])
    flat, random = np.concatenate(reads), np.random.default_rng(0)
    tables = random.integers(-1000, 1000, (len(reads), rows))
    values = random.integers(-1000, 1000, len(flat))

    gathered, scattered, _ = there_and_back(rows, *planned(reads, rows), tables, values)

    expected = np.zeros_like(tables)
    np.add.at(expected, (users, flat), values * (flat != EMPTY))
    assert gathered.tolist() == (tables[users, flat] * (flat != EMPTY)).tolist()
    assert scattered.tolist() == expected.tolist()


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_crafted_routes_count_no_slot_twice_and_touch_no_other_client(seed):
    random, rows, reads = np.random.default_rng(seed), 20, [[3, 3, 7], [0] * 50, [EMPTY, 5]]
    slots, seeds, taus = planned(reads, rows)
    taus[1] = crafted_tau(Extent(rows, 50), random)
    tables = np.arange(3 * rows).reshape(3, rows)

    gathered, scattered, _ = there_and_back(rows, slots, seeds, taus, tables, np.ones(55, int))

    assert abs(scattered[1]).max() <= 50
    assert [*gathered[:3], *gathered[-2:]] == [3, 3, 7, 0, 45]
    assert abs(scattered[[0, 2]]).sum() == 4
    assert scattered[[0, 0, 2], [3, 7, 5]].tolist() == [2, 1, 1]


def test_routing_zeros_sends_noise_at_the_stated_cost_and_the_dealer_no_tau():
    rows, reads = 4096, [[0] * 1000, [1] * 5000]
    slots, seeds, taus = planned(reads, rows)
    *_, run = there_and_back(rows, slots, seeds, taus, np.zeros((2, rows)), np.zeros(6000))

    table, line = 4 * 2 * rows, 4 * (1000 + 1000 + 4096 + 5000)
    assert (run.rounds, sent(run)) == (10, [4 * table + 6 * line, 2 * table + 2 * line])
    for message in [*run.from_peer[0], *run.from_peer[1], *run.from_dealer[1]]:
        views.assert_uniform(message)
    views.assert_absent([tau[:16] for tau in taus], run.dealer_saw[0] + run.dealer_saw[1])
    for index in 0, 1:
        views.assert_absent([pair[1 - index] for pair in seeds], run.from_peer[index])


def test_tau_is_uniform_to_a_server_that_has_only_its_own_seed():
    own, reads = new_seed(), np.array([2, 2, EMPTY, 0] * 512)
    for index in 0, 1:
        pairs = [(own, new_seed()) if index == 0 else (new_seed(), own) for _ in range(2)]
        first, second = (
            Extent(65_536, 2048).split(routes.plan(reads, 65_536, p)[0]) for p in pairs
        )
        for ours, theirs in zip(first, second, strict=True):
            views.assert_uniform((ours - theirs).astype(np.uint8).tobytes())


@pytest.mark.parametrize("route", range(3))
@pytest.mark.parametrize("fault", ["repeated", "out of range"])
def test_a_bad_entry_in_any_route_is_refused(route, fault):
    extent = Extent(30, 12)
    parts = [part.copy() for part in extent.split(crafted_tau(extent, np.random.default_rng(0)))]
    routes.check(np.concatenate(parts).tobytes(), extent)
    parts[route][-1] = parts[route][0] if fault == "repeated" else extent.domain(route)
    with pytest.raises(InvalidInputError, match="repeated or out-of-range"):
        routes.check(np.concatenate(parts).tobytes(), extent)


async def test_one_opening_of_each_matrix_serves_all_its_products():
    random = np.random.default_rng(0)
    shapes = {"p": (40, 8), "q": (8, 90), "c": (40, 90)}
    plain = {name: random.integers(-5000, 5000, shape) for name, shape in shapes.items()}
    shares = {name: split(matrix) for name, matrix in plain.items()}
    terms = ("p", "q", "ud,dr->ur"), ("c", "q", "ur,dr->ud"), ("p", "c", "ud,ur->dr")
    spec = ProductMasks(terms, (("u", 40), ("d", 8), ("r", 90)))

    async def protocol(party):
        party.stock.expect(spec)
        products = await Products.take(party, spec)
        await products.open(**{name: pair[party.index] for name, pair in shares.items()})
        with pytest.raises(KeyError):
            await products.open(p=shares["p"][party.index])
        return [await products.multiply(term) for term in terms]

    run = await run_pair(protocol)
    p, q, c = plain.values()
    for pair, expected in zip(zip(*run, strict=True), (p @ q, c @ q.T, p.T @ c), strict=True):
        assert np.array_equal(join(pair), expected.astype(np.int32))
    size = 4 * (p.size + q.size + c.size)
    assert (run.rounds, sent(run)) == (1, [2 * size, size])
    views.assert_uniform(opened(run))


async def test_norms_are_exact_far_past_the_ring_of_their_inputs():
    random = np.random.default_rng(0)
    vectors = [
        [0] * 999,
        [-(2**30), 2**30 - 1],
        [2**22] * 21_120,
        random.integers(-9999, 9999, 500),
    ]
    spec, shares = SquareMasks(tuple(map(len, vectors))), split(np.concatenate(vectors))

    async def protocol(party):
        party.stock.expect(spec)
        return await sums_of_squares(party, spec, shares[party.index])

    run = await run_pair(protocol)
    assert reveal(run).tolist() == [sum(int(x) ** 2 for x in vector) for vector in vectors]
    count = sum(spec.lengths)
    assert (run.rounds, sent(run)) == (1, [8 * count, 12 * count + 8 * len(vectors)])
    views.assert_uniform(opened(run))
