"""Every method gives what the plaintext rule gives."""

import json
import random
from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halfsight.errors import InvalidInputError, LimitError
from halfsight.knn import plain, profile
from halfsight.knn.classify import anticipate, classify, decide, shortlist
from halfsight.knn.order import Order
from halfsight.knn.shape import MAX_ITEMS, Method, Shape, check_k
from tests.support.knn import both_shares, prepare, run_knn
from tests.support.parties import run_pair

every_method = pytest.mark.parametrize("method", Method)
fast_methods = pytest.mark.parametrize("method", [m for m in Method if "by-row" not in m])


@st.composite
def cases(draw):
    """Few items, so that ties and empty profiles are common."""
    shape = Shape(draw(st.integers(1, 9)), draw(st.sampled_from([2, 3, 5, 16, 256])))
    likes = st.sets(st.integers(0, shape.items - 1))
    rows = draw(st.lists(likes, min_size=1, max_size=14))
    labels = [draw(st.integers(0, shape.classes - 1)) for _ in rows]
    queries = draw(st.lists(likes, min_size=1, max_size=3))
    return shape, rows, labels, queries, draw(st.integers(1, len(rows)))


@given(cases())
def test_the_plaintext_rule_is_the_definition(case):
    shape, rows, labels, queries, k = case

    def answer(query):
        distance = [1 - Fraction(len(x & query), len(x | query)) if x | query else 0 for x in rows]
        votes = Counter(labels[i] for i in sorted(range(len(rows)), key=distance.__getitem__)[:k])
        return max(range(shape.classes), key=votes.__getitem__)

    assert plain.classify(rows, labels, queries, k, shape.classes) == list(map(answer, queries))


@every_method
@given(case=cases())
async def test_small_cases_equal_the_plaintext_rule(method, case):
    shape, rows, labels, queries, k = case
    answers, _ = await run_knn(*case, method, block_rows=5)
    assert answers == plain.classify(rows, labels, queries, k, shape.classes)


@every_method
@settings(max_examples=6)
@given(case=cases())
async def test_small_cases_with_no_dealer(method, case):
    shape, rows, labels, queries, k = case
    answers, _ = await run_knn(*case, method, dealer=False, block_rows=5)
    assert answers == plain.classify(rows, labels, queries, k, shape.classes)


@fast_methods
@given(case=cases(), block_rows=st.integers(1, 6))
async def test_shards_give_the_answer_of_one_machine(method, case, block_rows):
    shape, rows, labels, queries, k = case
    enrolled = both_shares([profile.split_row(shape, *r) for r in zip(rows, labels, strict=True)])
    asked = both_shares([profile.split_query(shape, query) for query in queries])
    order = Order(shape, len(rows))

    async def protocol(party):
        blocks = await prepare(party, shape, enrolled[party.index], block_rows)
        placed = [(at * block_rows, block) for at, block in enumerate(blocks)]
        lists = [
            await shortlist(party, order, dict(placed[shard::3]), asked[party.index], k, method)
            for shard in range(min(3, len(blocks)))
        ]
        return await decide(party, order, lists, k)

    answers = list(map(profile.join_label, *await run_pair(protocol)))
    assert answers == plain.classify(rows, labels, queries, k, shape.classes)


@fast_methods
@pytest.mark.parametrize(
    ("size", "k", "asked"),
    [(700, 1, 9), (700, 33, 1), (700, 350, 9), (700, 699, 2), (700, 700, 2), (2100, 32, 1)],
)
async def test_large_cases_equal_the_plaintext_rule(method, size, k, asked):
    rng = random.Random(size + k)
    shape = Shape(31, 7)
    rows, queries = (
        [set(rng.sample(range(31), rng.randrange(6))) for _ in range(count)]
        for count in (size, asked)
    )
    labels = [rng.randrange(7) for _ in rows]
    answers, _ = await run_knn(shape, rows, labels, queries, k, method)
    assert answers == plain.classify(rows, labels, queries, k, 7)


@pytest.mark.parametrize("k", [1, 2, 255, 256, 511, 512])
@pytest.mark.parametrize("lead", [-600, -1, 0, 1, 600])
async def test_two_classes_at_every_width_of_the_tally(k, lead):
    ones = min(max(k // 2 + lead, 0), k)
    labels = [1] * ones + [0] * (k - ones) + [1] * 3
    answers, _ = await run_knn(Shape(1, 2), [set()] * len(labels), labels, [set()], k)
    assert answers == [int(2 * ones > k)]


async def test_an_anticipated_query_orders_nothing_that_fits_its_rows():
    shape = Shape(9, 2)
    enrolled = both_shares([profile.split_row(shape, {row % 9}, row % 2) for row in range(20)])
    asked = both_shares([profile.split_query(shape, {1})])

    async def protocol(party):
        blocks = await prepare(party, shape, enrolled[party.index], 8)
        await anticipate(party, shape, blocks)
        return await classify(party, shape, blocks, asked[party.index], 1)

    run = await run_pair(protocol)
    assert list(map(profile.join_label, *run)) == [1]
    (fitted,) = (order for order in run.dealer_saw[1] if b"Shuffle" in order or b"Scan" in order)
    assert [line[1] for line in json.loads(fitted)] == ["ScanMask", "Shuffle"]


@every_method
@pytest.mark.parametrize("items", [255, 256, MAX_ITEMS])
async def test_extreme_profiles_do_not_overflow(method, items):
    everything = set(range(items))
    rows = [set(), everything - {0, 1}, everything - {0}, everything, {0}, everything]
    queries = [everything, set(), everything - {0}, {0}, everything - {1}]
    answers, _ = await run_knn(Shape(items, 6), rows, range(6), queries, 1, method)
    assert answers == [3, 0, 2, 4, 3]


@every_method
async def test_random_bytes_are_some_valid_profile(method):
    rng = random.Random(5)
    shape = Shape(13, 5)
    enrolled = [[rng.randbytes(shape.row_bytes) for _ in range(12)] for _ in range(2)]
    asked = [[rng.randbytes(shape.query_bytes) for _ in range(8)] for _ in range(2)]

    async def protocol(party):
        blocks = await prepare(party, shape, enrolled[party.index])
        return await classify(party, shape, blocks, asked[party.index], 3, method)

    def joined(shares):
        numbers = ([int.from_bytes(share, "little") for share in side] for side in shares)
        return [first ^ second for first, second in zip(*numbers, strict=True)]

    def likes(number):
        return {item for item in range(13) if number >> item & 1}

    labels = [number & 7 for number in joined(enrolled)]
    assert max(labels) >= shape.classes
    rows = [likes(number >> 8) for number in joined(enrolled)]
    expected = plain.classify(rows, labels, list(map(likes, joined(asked))), 3, 5)
    assert list(map(profile.join_label, *await run_pair(protocol))) == expected


def test_a_widened_share_holds_zero_for_new_items():
    widened = profile.widen(b"\x01\xff\xff", 11, Shape(20, 2))
    assert widened == b"\x01\xff\x07\x00"


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Shape(MAX_ITEMS + 1, 2), LimitError, "32,000"),
        (lambda: Shape(5, 257), LimitError, "256"),
        (lambda: Shape(5, 1), InvalidInputError, "2 classes"),
        (lambda: Shape(0, 2), InvalidInputError, "1 item"),
        (lambda: check_k(0, 9), InvalidInputError, "k = 0 .* 1"),
        (lambda: check_k(10, 9), InvalidInputError, "k = 10 .* 9"),
        (lambda: profile.split_query(Shape(5, 2), [-1]), InvalidInputError, "5 items"),
        (lambda: profile.split_row(Shape(5, 2), [], 2), InvalidInputError, "2 classes"),
    ],
)
def test_limits_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()
