"""What real servers answer, as data sets are filled, changed and emptied."""

import asyncio
import os
from random import Random

import pytest

from halfsight.clients.knn import Enrolled, Method
from halfsight.clients.knn.requests import Upload
from halfsight.errors import ConflictError, InvalidInputError, LimitError, NotFoundError
from halfsight.knn.shape import MAX_ITEMS
from halfsight.knn.table import BLOCK_ROWS
from halfsight.wire import knn as wire
from halfsight.wire.rights import Right
from halfsight.wire.v1.knn_pb2 import RowChunk
from halfsight.wire.v1.knn_pb2_grpc import KnnServiceStub
from tests.support.knn_service import (
    answers,
    expected,
    filled,
    fresh_name,
    member,
    random_likes,
    random_rows,
)

every_method = pytest.mark.parametrize("method", list(Method))


@every_method
async def test_an_empty_query_is_nearest_the_empty_row_then_goes_by_enrolment(knn, method):
    name = await filled(knn, [("a", "y"), ("ab", "x"), ("", "z")])
    assert await knn.classify(name, [], k=1, method=method) == "z"
    assert await knn.classify(name, [], k=2, method=method) == "y"  # ties with z; x is not in


@every_method
async def test_identical_rows_go_by_enrolment(knn, method):
    name = await filled(knn, [("ab", label) for label in "zyzxxxxyyy"])
    assert await knn.classify(name, ["a"], k=3, method=method) == "z"


@every_method
async def test_a_tied_vote_goes_to_the_first_class(knn, method):
    name = await filled(knn, [("a", "x"), ("ab", "y"), ("h", "x")], classes="yx")
    assert await knn.classify(name, ["a"], k=2, method=method) == "y"


@every_method
async def test_k_of_all_rows_gives_their_majority(knn, method):
    name = await filled(knn, [("a", "x"), ("a", "y"), ("b", "z"), ("c", "z"), ("", "z")])
    assert await knn.classify(name, ["a"], k=5, method=method) == "z"


async def test_every_item_liked_at_the_widest_catalogue(knn):
    items = [str(item) for item in range(MAX_ITEMS)]
    name = await filled(knn, [(items[1:], "x"), (items, "z"), (items, "y"), (items, "y")], items)
    for method in Method:
        assert await knn.classify(name, items, k=1, method=method) == "z"
        assert await knn.classify(name, items, k=3, method=method) == "y"
    with pytest.raises(LimitError, match="32,000"):
        await knn.add_items(name, ["one more"])


@pytest.mark.parametrize(
    ("rows", "k", "message"),
    [
        (6, 0, "k = 0 .* 5"),
        (6, -1, "k = -1 .* 5"),
        (6, 4, "k = 4 .* 5"),
        (6, 7, "k = 7 .* 6"),
        (6, 2**40, f"k = {2**40} .* 6"),
        (0, 5, "k = 5 .* 0"),
    ],
)
async def test_a_k_out_of_range_is_refused_and_costs_nothing(knn, rows, k, message):
    name = fresh_name()
    await knn.create(name, ["a"], ["x", "y"])
    await knn.enroll_many(name, [(str(user), [], "x") for user in range(rows)])
    with pytest.raises(InvalidInputError, match=message):
        await knn.classify(name, ["a"], k=k)
    assert (await knn.status()).spent == 0


async def test_a_repeated_item_counts_once(knn):
    name = await filled(knn, [("ab", "x"), ("aaaa", "y"), ("a", "z")])
    assert await answers(knn, name, ["a", "aaa", "abbb"], k=1) == ["y", "y", "x"]


async def test_items_outside_the_catalogue_are_ignored_and_counted(knn):
    name = await filled(knn, [("a", "x")])
    assert await knn.enroll(name, ["?", "!", "?"], "y") == Enrolled(rows=1, ignored_items=2)
    label = await knn.classify(name, ["Go", "Tea", "Go", "Ink"], k=1)
    assert (label, label.ignored_items) == ("y", 3)


async def test_random_bytes_as_shares_make_one_valid_profile(knn):
    """With three classes, one label in four is out of range and votes for nobody."""
    items, rows = "abcdefghijk", [("abc", "z")] * 2 + [("hijk", "y")] * 2
    name = await filled(knn, rows, items)
    dataset = await knn.describe(name)
    upload = Upload(knn.connection, wire.ENROLL, name)
    junk = os.urandom(40 * dataset.shape.row_bytes), os.urandom(40 * 16)
    upload.add([f"junk{index}" for index in range(40)], dataset.revision, *junk)
    await send(knn, upload.signed())
    queries = [random_likes(Random(seed), items) for seed in range(4)]
    by_method = []
    for method in list(Method)[:3]:
        assert await answers(knn, name, ["abc", "hijk"], k=2, method=method) == ["z", "y"]
        by_method.append(await answers(knn, name, queries, k=9, method=method))
    assert by_method[0] == by_method[1] == by_method[2]


async def test_many_classes(knn):
    random, classes = Random(1), [f"c{index}" for index in range(256)]
    rows = random_rows(random, 60, classes=classes[-6:])
    name = await filled(knn, rows, classes=classes)
    queries = [random_likes(random) for _ in range(4)]
    assert await answers(knn, name, queries, k=7) == expected(rows, queries, 7, classes=classes)


async def test_answers_follow_enrolments_updates_withdrawals_and_new_items(knn):
    random, items = Random(2), list("abcde")
    universe = "abcdefghijklmnopqrst"
    model = {str(n): row for n, row in enumerate(random_rows(random, 2 * BLOCK_ROWS + 9, items))}
    name = await filled(knn, model.values(), items)
    for step in range(12):
        some = random.sample(sorted(model), len(model) // 3)
        rows = random_rows(random, len(some), universe)
        if step % 4 == 0:
            await knn.withdraw_many(name, some)
            gone, rows = some, []
            for user in gone:
                del model[user]
        elif step % 4 == 1:
            await knn.update_many(name, [(u, *row) for u, row in zip(some, rows, strict=True)])
        elif step % 4 == 2:  # those who come back go to the end
            some = gone[: len(some)]
            await knn.enroll_many(name, [(u, *row) for u, row in zip(some, rows, strict=True)])
        else:
            items, rows = list(universe[: len(items) + 3]), []
            assert (await knn.add_items(name, items[2:])).items == tuple(items)
        for user, (likes, label) in zip(some, rows, strict=False):
            model[user] = set(likes) & set(items), label
        queries, k = [random_likes(random, universe) for _ in range(8)], random.randint(1, 9)
        assert await answers(knn, name, queries, k) == expected(model.values(), queries, k, items)


async def test_an_update_keeps_its_place_and_a_return_does_not(deployment, knn):
    name = await filled(knn, [])
    async with member(deployment, Right.ENROL) as ada:
        await ada.enroll(name, ["b"], "x")
        await knn.enroll(name, ["a"], "y")
        await ada.update(name, ["a"], "z")
        assert await knn.classify(name, ["a"], k=1) == "z"
        await ada.withdraw(name)
        await ada.enroll(name, ["a"], "z")
        assert await knn.classify(name, ["a"], k=1) == "y"
        await knn.withdraw(name)
        await knn.enroll(name, ["b"], "x")
        await ada.delete_account()
    assert await knn.classify(name, ["a"], k=1) == "x"


async def test_a_client_with_an_old_catalogue_catches_up(deployment, knn):
    name = await filled(knn, [("", "x")])
    async with member(deployment) as ada, member(deployment) as bea:
        await ada.describe(name), await bea.describe(name)
        await knn.add_items(name, ["new"])
        assert (await ada.enroll(name, ["new"], "y")).ignored_items == 0
        assert await bea.classify(name, ["new"], k=1) == "y"

        await knn.delete(name)
        with pytest.raises(NotFoundError):
            await bea.classify(name, ["new"], k=1)
        await knn.create(name, ["new"], ["p", "q"], min_k=1)
        await ada.enroll(name, ["new"], "q")
        assert await bea.classify(name, ["new"], k=1) == "q"
        assert [(d.items, d.rows) for d in await bea.datasets() if d.name == name] == [(1, 1)]


async def test_a_query_during_writes_sees_all_of_each_or_none(knn):
    """Rows in two blocks flip between y and z together. Any mixture ties with x, which wins."""
    users = ["0", "1", str(BLOCK_ROWS + 1), str(BLOCK_ROWS + 2)]
    rows = [("h", "x")] * (BLOCK_ROWS + 3)
    for user in users:
        rows[int(user)] = "a", "y"
    name = await filled(knn, rows)

    async def flip():
        for label in "zy" * 4:
            await knn.update_many(name, [(user, ["a"], label) for user in users])

    flipping, seen = asyncio.create_task(flip()), set()
    while not flipping.done():
        seen.add(await knn.classify(name, ["a"], k=6))
    await flipping
    assert seen == {"y", "z"}


async def test_concurrent_queries_share_batches(deployment, knn):
    random = Random(3)
    rows, queries = random_rows(random, 50), [random_likes(random) for _ in range(60)]
    name = await filled(knn, rows)
    before = deployment.metric("alice", "halfsight_knn_batches_total")
    asked = [knn.classify(name, query, k=3 + n % 2) for n, query in enumerate(queries)]
    labels = await asyncio.gather(*asked)
    assert labels[0::2] == expected(rows, queries[0::2], 3)
    assert labels[1::2] == expected(rows, queries[1::2], 4)
    assert deployment.metric("alice", "halfsight_knn_batches_total") - before < 30


async def send(knn, requests):
    async with knn.connection.calling():
        await KnnServiceStub(knn.connection.channel).Enroll(r.message for r in requests)


async def test_a_stream_is_stored_whole_on_its_last_chunk_and_only_once(knn):
    name = await filled(knn, [])
    upload = Upload(knn.connection, wire.ENROLL, name)
    for user in "abc":
        upload.add_profiles(await knn.describe(name), [(user, ["a"], "x")])
    first, second, last = upload.signed()
    for broken in [first, second], [first, last], [second, first, last], []:
        with pytest.raises(InvalidInputError):
            await send(knn, broken)
        assert (await knn.describe(name)).rows == 0
    for _ in range(2):
        await send(knn, [first, second, last])
        assert (await knn.describe(name)).rows == 3


async def test_a_stream_refused_while_it_is_being_sent_is_told_why(knn):
    name = await filled(knn, [])
    upload = Upload(knn.connection, wire.ENROLL, name)
    for user in "ab":
        upload.add_profiles(await knn.describe(name), [(user, ["a"], "x")])
    _, second = upload.signed()
    for _ in range(30):
        with pytest.raises(InvalidInputError, match="does not follow"):
            await send(knn, [second] * 50)


async def test_bad_input_changes_nothing(knn):
    name = await filled(knn, [("a", "x"), ("b", "y")])
    before = await knn.datasets()
    revision = (await knn.describe(name)).revision
    own_row = RowChunk(revision=revision, last=True).SerializeToString()

    def raw(shared, front, back):
        return send(
            knn, [knn.connection.sign(wire.ENROLL, name, shared=shared, front=front, back=back)]
        )

    new = "new", ["a"], "z"
    refusals = [
        (ConflictError, "exists already", knn.create(name, ["a"], ["x", "y"])),
        (InvalidInputError, "cannot name", knn.create("../x", ["a"], ["x", "y"])),
        (InvalidInputError, "distinct", knn.create("d", ["a", "a"], ["x", "y"])),
        (InvalidInputError, "2 classes", knn.create("d", ["a"], ["x"])),
        (LimitError, "256", knn.create("d", ["a"], map(str, range(257)))),
        (InvalidInputError, "min_k", knn.create("d", ["a"], ["x", "y"], min_k=0)),
        (InvalidInputError, "empty", knn.add_items(name, ["i", ""])),
        (NotFoundError, "no data set", knn.enroll("absent", ["a"], "x")),
        (InvalidInputError, "collection of strings", knn.enroll(name, "Jazz", "x")),
        (InvalidInputError, "strings", knn.enroll(name, [1, 2], "x")),
        (InvalidInputError, "row 2: .* 'x'", knn.enroll_many(name, [new, ("n", [], "w")])),
        (InvalidInputError, "twice", knn.enroll_many(name, [new, new])),
        (ConflictError, "1 of these", knn.enroll_many(name, [new, ("0", [], "z")])),
        (NotFoundError, "1 of these", knn.update_many(name, [("0", ["a"], "z"), new])),
        (NotFoundError, "1 of these", knn.withdraw_many(name, ["0", "new"])),
        (NotFoundError, "not enrolled", knn.withdraw(name)),
        (InvalidInputError, "no method", knn.classify(name, [], k=1, method="guess")),
        (InvalidInputError, "whole number", knn.classify(name, [], k=1.5)),
        (InvalidInputError, "bytes of shares", raw(own_row, bytes(9), bytes(16))),
        (InvalidInputError, "bytes of seeds", raw(own_row, bytes(2), bytes(15))),
        (InvalidInputError, "RowChunk", raw(b"\xff", bytes(2), bytes(16))),
    ]
    for error, message, attempt in refusals:
        with pytest.raises(error, match=message):
            await attempt
    assert await knn.datasets() == before
    assert await answers(knn, name, ["a", "b"], k=1) == ["x", "y"]
