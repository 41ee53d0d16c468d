"""Each primitive equals its plaintext twin on both back ends, and costs what it declares."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from halfsight.errors import ProtocolError
from halfsight.mpc import comparison, costs
from halfsight.mpc.compound import Compound
from halfsight.mpc.prg import Prg
from halfsight.mpc.ring import pack, unpack
from halfsight.mpc.shuffle import draw_orders
from tests.support.parties import both_back_ends, reveal, run_pair, share, share_bits

widths = st.integers(2, 64)


def signed(bits, **sizes):
    """Lists of signed integers of this width that include both ends and the middle."""
    low, high = -(1 << (bits - 1)), (1 << (bits - 1)) - 1
    lists = st.lists(st.integers(low, high), max_size=130, **sizes)
    return lists.map(lambda values: np.array([low, -1, 0, high, *values]))


def cost_of(run):
    first, second = (sum(map(len, messages)) for messages in run.from_peer)
    assert first == second
    assert not run.from_dealer[0]
    return costs.Cost(run.rounds, first, sum(map(len, run.from_dealer[1])))


@given(st.integers(1, 64), st.lists(st.integers(0, 2**64 - 1), max_size=70))
def test_packing_is_the_low_bits_end_to_end(bits, values):
    low = [value % 2**bits for value in values]
    packed = pack(np.array(values, np.uint64), bits)
    assert int.from_bytes(packed, "little") == sum(v << (i * bits) for i, v in enumerate(low))
    assert unpack(packed, (len(values),), bits).tolist() == low
    with pytest.raises(ProtocolError):
        unpack(packed + b"\0", (len(values),), bits)


@both_back_ends
@settings(max_examples=15)
@given(widths, st.data())
async def test_product(dealer, bits, data):
    x = data.draw(signed(bits))
    y = np.roll(x, 3)
    xs, ys = share(x), share(y)
    run = await run_pair(
        lambda party: party.product(xs[party.index], ys[party.index], bits), dealer
    )
    assert (reveal(run, bits) == reveal(share(x * y), bits)).all()
    assert not dealer or cost_of(run) == costs.product(len(x), bits)


@both_back_ends
@settings(max_examples=15)
@given(st.integers(2, 32), st.integers(1, 9), st.data())
async def test_cross(dealer, bits, others, data):
    x, y = (np.resize(data.draw(signed(bits)), (13, 1 + others)) for _ in range(2))
    xs, ys = share(x), share(y)
    run = await run_pair(lambda party: party.cross(xs[party.index], ys[party.index], bits), dealer)
    crossed = x[:, :1] * y[:, 1:] - y[:, :1] * x[:, 1:]
    assert (reveal(run, bits) == reveal(share(crossed), bits)).all()
    assert not dealer or cost_of(run) == costs.cross(13, others, bits)


@given(st.lists(st.integers(1, 16), min_size=1, max_size=4), st.data())
def test_no_carry_or_borrow_leaves_a_part_of_a_compound(sizes, data):
    word = Compound(sizes)
    x, y = (np.array([[np.resize(data.draw(signed(s)), 9)] for s in sizes]) for _ in range(2))
    words = [word.join(iter(side.astype(np.uint64))) for side in (x, y)]
    for total, expected in (word.add(*words), x + y), (word.subtract(*words), x - y):
        parts = np.empty(x.shape, np.uint64)
        word.split(total, iter(parts))
        for part, values, size in zip(parts, expected, sizes, strict=True):
            assert (part % 2**size == values % 2**size).all()


@both_back_ends
@settings(max_examples=15)
@given(widths, st.sampled_from([1, 30, 150]), st.data())
async def test_sign(dealer, bits, repeats, data):
    x = np.tile(data.draw(signed(bits)), repeats)
    xs = share(x)
    run = await run_pair(lambda party: party.sign(xs[party.index], bits), dealer)
    assert (run.results[0] ^ run.results[1] == (x < 0)).all()
    assert not dealer or cost_of(run) == costs.sign(len(x), bits)


@pytest.mark.parametrize(
    ("digit_bits", "fan_ins"), [(7, ()), (4, (2,)), (1, (7,)), (2, (2, 3)), (1, (2, 2, 2))]
)
async def test_sign_of_every_byte_under_many_masks(monkeypatch, digit_bits, fan_ins):
    monkeypatch.setattr(comparison, "plan", lambda *_: comparison.SignMask(8, digit_bits, fan_ins))
    x = np.tile(np.arange(-128, 128), 2000)
    xs = share(x)
    first, second = await run_pair(lambda party: party.sign(xs[party.index], 8))
    assert (first ^ second == (x < 0)).all()


@both_back_ends
@settings(max_examples=15)
@given(widths, st.lists(st.booleans(), min_size=1, max_size=130))
async def test_bits_to_ring(dealer, bits, x):
    xs = share_bits(x)
    run = await run_pair(lambda party: party.bits_to_ring(xs[party.index], bits), dealer)
    assert reveal(run, bits).tolist() == x
    assert not dealer or cost_of(run) == costs.bits_to_ring(len(x), bits)


@both_back_ends
@settings(max_examples=15)
@given(widths, st.data())
async def test_lift(dealer, bits, data):
    to = data.draw(st.integers(bits, 64))
    x = data.draw(signed(bits)) & ((1 << (bits - 1)) - 1)
    xs = [part & np.uint64(2**bits - 1) for part in share(x)]
    run = await run_pair(lambda party: party.lift(xs[party.index], bits, to), dealer)
    assert (reveal(run, to) == x).all()
    assert not dealer or cost_of(run) == costs.lift(len(x), bits, to)


@both_back_ends
@settings(max_examples=15)
@given(st.integers(3, 64), st.data())
async def test_truncate_never_wraps(dealer, bits, data):
    shift = data.draw(st.integers(0, bits - 2))
    to = data.draw(st.integers(bits - shift, 64))
    x = data.draw(signed(bits - 1))
    xs = share(x)
    run = await run_pair(lambda party: party.truncate(xs[party.index], shift, bits, to), dealer)
    rounded = reveal(run, to)
    assert ((rounded == x >> shift) | (rounded == -(-x >> shift))).all()
    assert not dealer or cost_of(run) == costs.truncate(len(x), shift, bits, to)


async def test_truncate_rounds_without_bias():
    xs = share(np.full(40_000, -5))
    run = await run_pair(lambda party: party.truncate(xs[party.index], 2))
    assert reveal(run).mean() == pytest.approx(-1.25, abs=0.02)


@both_back_ends
@settings(max_examples=15)
@given(st.integers(1, 9), widths, st.lists(st.integers(0, 511), min_size=1, max_size=20))
async def test_one_hot(dealer, bits, to, x):
    xs = share(x)
    run = await run_pair(lambda party: party.one_hot(xs[party.index], bits, 2**bits, to), dealer)
    assert (reveal(run, to) == np.eye(2**bits)[np.array(x) % 2**bits]).all()
    assert not dealer or cost_of(run) == costs.one_hot(len(x), bits, to)


@both_back_ends
async def test_permute_moves_whole_rows_and_every_order_is_as_likely(dealer):
    places = np.tile(np.arange(4), (3000, 1))
    columns = share([places, 100 * places])
    run = await run_pair(lambda party: party.permute(columns[party.index], (3, 21)), dealer)
    moved = reveal([result[0] for result in run], 3)
    assert (reveal([result[1] for result in run], 21) == 100 * moved).all()
    orders = Counter(map(tuple, moved.tolist()))
    assert [sorted(order) for order in orders] == [[0, 1, 2, 3]] * 24
    assert chisquare(list(orders.values())).pvalue > 1e-9
    assert not dealer or cost_of(run) == costs.permute(places.size, (3, 21))


async def test_the_dealers_seeds_do_not_fix_the_permutation(monkeypatch):
    seeds = iter([b"a" * 16, b"b" * 16] * 2)
    monkeypatch.setattr("halfsight.mpc.dealer.new_seed", lambda: next(seeds))
    columns = share([[np.arange(50)]])
    runs = [await run_pair(lambda p: p.permute(columns[p.index], (64,))) for _ in range(2)]
    assert runs[0].from_dealer == runs[1].from_dealer
    assert reveal(runs[0]).tolist() != reveal(runs[1]).tolist()


@both_back_ends
async def test_permute_keeps_rows_whole_over_several_words(dealer):
    sizes = 31, 33, 64, 1, 40, 30
    table = np.array([np.arange(-50, 50)[None] * (2**size // 101 | 1) for size in sizes])
    columns = share(table)
    run = await run_pair(lambda party: party.permute(columns[party.index], sizes), dealer)

    def rows(shares):
        parts = (reveal(pair, size)[0] for *pair, size in zip(*shares, sizes, strict=True))
        return sorted(zip(*parts, strict=True))

    assert rows(run) == rows(columns)
    assert not dealer or cost_of(run) == costs.permute(100, sizes)


def test_a_draw_that_would_favour_some_places_is_passed_over():
    class Listed:
        draws = iter([0, 0, 2**32 - 1, 2**32 - 2])  # only the first 2**32 - 1 divide by 3

        def array(self, count, dtype):
            return np.fromiter(self.draws, dtype, count)

    assert draw_orders(Listed(), 1, 3).tolist() == [[2, 1, 0]]


def test_rows_whose_keys_tie_are_shuffled_again():
    class Coarse(Prg):
        def array(self, shape, dtype=np.uint64):
            return super().array(shape, dtype) & np.uint64(1)

    prg = Coarse(b"seed")
    orders = Counter(tuple(prg.permutation(3).tolist()) for _ in range(3000))
    assert len(orders) == 6
    assert chisquare(list(orders.values())).pvalue > 1e-3


@both_back_ends
async def test_scan(dealer):
    rng = np.random.default_rng(0)
    matrix, vectors = rng.integers(0, 2**16, (50, 77)), rng.integers(0, 2, (6, 77))
    rows, asked = share(matrix), share(vectors)

    async def protocol(party):
        blocks = [await party.hold_rows(part) for part in np.split(rows[party.index], [41])]
        return await party.scan(blocks, asked[party.index])

    run = await run_pair(protocol, dealer)
    assert (reveal(run, 16) == (vectors @ matrix.T).astype(np.int16)).all()
    parts = costs.hold_rows(41, 77), costs.hold_rows(9, 77), costs.scan(6, 50, 77)
    assert not dealer or cost_of(run) == costs.Cost(
        *np.sum([list(vars(part).values()) for part in parts], 0)
    )


async def test_equal_rows_are_held_under_different_masks_that_no_repr_shows():
    rows = share(np.zeros((4, 9)))

    async def protocol(party):
        return [await party.hold_rows(rows[party.index]) for _ in range(2)]

    (first, second), _ = await run_pair(protocol)
    assert (first.matrix != second.matrix).mean() > 0.9
    assert "array" not in repr(first)


@both_back_ends
@pytest.mark.parametrize("rows", [1, 2, 3, 16, 17, 1000])
async def test_permute_at_any_length(dealer, rows):
    columns = share([np.tile(np.arange(rows), (2, 1))])
    run = await run_pair(lambda party: party.permute(columns[party.index], (64,)), dealer)
    assert (np.sort(reveal(run)) == np.arange(rows)).all()
