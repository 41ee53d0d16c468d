"""Who may enrol, ask and receive. Each server enforces it alone."""

import asyncio

import pytest

from halfsight.clients.admin import AdminClient
from halfsight.clients.knn import Method
from halfsight.clients.knn.requests import Asking, Query, open_labels
from halfsight.deploy.local import local_deployment
from halfsight.errors import BusyError, DeniedError, IntegrityError, LimitError, NotFoundError
from halfsight.wire.profile import Role
from halfsight.wire.rights import Right
from halfsight.wire.v1.knn_pb2_grpc import KnnServiceStub
from tests.support.accounts import admin_of
from tests.support.deployment import CHECKOUT
from tests.support.knn_service import answers, filled, member

ROWS = [("a", "x"), ("a", "x"), ("b", "y"), ("b", "y")]


@pytest.fixture(scope="module", params=["both", "bob alone"])
def deployment(request):
    mains = {Role.ALICE: "tests.support.lax_alice"} if request.param == "bob alone" else {}
    limits = {"max_waiting_queries": 12, "max_waiting_queries_per_account": 8, "max_parcels": 3}
    overrides = {"alice": {"knn": limits}, "bob": {"knn": {"max_rows": 6}}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(CHECKOUT))
        with local_deployment(jobs=["knn"], mains=mains, overrides=overrides) as running:
            yield running


async def signed_question(knn, name, *, to_asker=True, consumer=None):
    """A request for the label of ["b"], and a function that sends those very bytes."""
    asking = Asking(2, Method.SHUFFLE_SELECT, to_asker, consumer)
    request, _ = asking.sign(knn.connection, await knn.describe(name), [Query(["b"], "")])
    stub = KnnServiceStub(knn.connection.channel)
    return request, lambda: knn.connection.call(stub.Classify, request)


async def test_enrolling_asking_and_managing_are_separate_rights(deployment, knn):
    name = await filled(knn, ROWS)
    async with member(deployment, Right.ENROL) as ada, member(deployment, Right.ASK) as bea:
        await ada.enroll(name, ["c"], "z")
        refusals = [
            ("ask", ada.classify(name, ["c"], k=1)),
            ("bulk", ada.enroll(name, ["c"], "z", user="a second row")),
            ("enrol", bea.enroll(name, ["c"], "z")),
            ("bulk", bea.classify(name, ["c"], k=1, method=Method.SORT_AND_SWAP_BY_ROW)),
            ("admin", bea.create("other", ["a"], ["x", "y"])),
            ("admin", bea.add_items(name, ["i"])),
            ("admin", bea.delete(name)),
        ]
        for right, attempt in refusals:
            with pytest.raises(DeniedError, match=f"the {right} right"):
                await attempt
        with pytest.raises(NotFoundError):
            await ada.withdraw(name, user="0")  # another account enrolled it
        assert await bea.classify(name, ["c"], k=1) == "z"
    assert (await knn.describe(name)).rows == 5


async def test_a_refusal_leaves_the_rest_of_its_batch_exact(deployment, knn):
    name = await filled(knn, ROWS, min_k=2)
    with pytest.raises(ValueError, match=r"k = 1 .* 2"):
        await knn.classify(name, ["a"], k=1)
    async with member(deployment, Right.ENROL) as ada:
        await ada.describe(name)
        asked = [who.classify(name, [like], k=2) for like in "abab" for who in (ada, knn)]
        results = await asyncio.gather(*asked, return_exceptions=True)
    assert results[1::2] == list("xyxy")
    assert {type(result) for result in results[0::2]} == {DeniedError}


async def test_the_budget_counts_each_query_and_replays(deployment, knn):
    name = await filled(knn, ROWS)
    async with member(deployment, Right.ASK, budget=4) as ada:
        assert await answers(ada, name, "ab", k=2) == ["x", "y"]
        with pytest.raises(LimitError, match="budget"):
            await answers(ada, name, "aba", k=2)
        _, send = await signed_question(ada, name)
        for _ in range(2):
            await send()
            await knn.update(name, ["b"], "z", user="3")
        with pytest.raises(LimitError, match="budget"):
            await send()


@pytest.mark.parametrize("deployment", ["both"], indirect=True)
async def test_a_spent_account_cannot_keep_the_servers_working(deployment, knn):
    name = await filled(knn, ROWS)
    before = deployment.metric("alice", "halfsight_knn_queries_total")
    async with member(deployment, Right.ASK, budget=0) as ada:
        for _ in range(5):
            with pytest.raises(LimitError, match="budget"):
                await ada.classify(name, ["a"], k=2)
    assert deployment.metric("alice", "halfsight_knn_queries_total") - before <= 1


async def test_the_lower_row_limit_applies(knn):
    name = await filled(knn, ROWS)
    with pytest.raises(LimitError, match="6 rows"):
        await knn.enroll_many(name, [(user, [], "x") for user in "pqr"])
    assert (await knn.describe(name)).rows == 4


async def test_a_full_queue_refuses_as_busy(deployment, knn):
    name = await filled(knn, ROWS)
    async with member(deployment, retry_s=0) as ada:
        await ada.describe(name)
        deployment.freeze("bob")
        try:
            asked = [asyncio.create_task(ada.classify(name, ["b"], k=2)) for _ in range(10)]
            finished = asyncio.as_completed(asked)
            for _ in range(2):
                with pytest.raises(BusyError, match="limit is 8"):
                    await next(finished)
        finally:
            deployment.thaw("bob")
        assert [await task for task in finished] == ["y"] * 8


async def test_only_the_asker_can_open_an_answer(deployment, knn):
    name = await filled(knn, ROWS)
    (request, send), (other, _) = await signed_question(knn, name), await signed_question(knn, name)
    dataset, shares = await knn.describe(name), await send()
    assert open_labels(dataset, request, shares, [0]) == ["y"]
    with pytest.raises(IntegrityError):
        open_labels(dataset, other, shares, [0])


async def received(consumer):
    return [(d.asker, d.reference, d.label) async for d in consumer.deliveries(follow=False)]


async def test_labels_go_to_the_asker_a_consumer_or_both(deployment, knn):
    name, me = await filled(knn, ROWS), knn.account.name
    async with (
        member(deployment, Right.CONSUMER) as ads,
        member(deployment, Right.CONSUMER) as other,
    ):
        to = {"k": 2, "consumer": ads.account.name}
        assert await knn.classify(name, ["a"], k=2) == "x"
        assert await knn.classify(name, ["b"], reference="slot", **to) == "y"
        assert await knn.send_labels(name, {"p": ["a", "?"], "q": ["b"]}, **to) == 1
        contact = await knn.lookup(ads.account.name)
        _, send = await signed_question(knn, name, to_asker=False, consumer=contact)
        assert (await send()).ByteSize() == 0

        knn.connection.retry_s = 0
        with pytest.raises(BusyError, match="yet to collect 3"):
            await knn.classify(name, ["a"], **to)
        assert await received(other) == []
        assert await received(ads) == [
            (me, "slot", "y"),
            (me, "p", "x"),
            (me, "q", "y"),
            (me, "", "y"),
        ]
        assert await received(ads) == []
        with pytest.raises(DeniedError):
            await ads.describe(name)
    with pytest.raises(DeniedError, match="consumer right"):
        await knn.classify(name, ["a"], k=2, consumer=me)


async def test_no_label_goes_to_a_revoked_consumer(deployment, knn):
    name = await filled(knn, ROWS)
    async with member(deployment, Right.CONSUMER) as ads:
        contact = await knn.lookup(ads.account.name)
    admin = admin_of(deployment, "knn")
    async with AdminClient.connect(deployment.profile, admin, job="knn") as client:
        await client.revoke(ads.account.name)
    _, send = await signed_question(knn, name, to_asker=False, consumer=contact)
    with pytest.raises(DeniedError, match="consumer right"):
        await send()
    await knn.delete(name)


async def test_a_following_consumer_gets_new_labels_and_again_one_it_left(deployment, knn):
    name = await filled(knn, ROWS)
    async with member(deployment, Right.CONSUMER) as ads:
        stream = ads.deliveries()
        waiting = asyncio.ensure_future(anext(stream))
        await knn.send_labels(name, [["b"]], k=2, consumer=ads.account.name)
        first = await waiting
        await stream.aclose()
        assert (first.dataset, first.label) == (name, "y")
        assert [delivery async for delivery in ads.deliveries(follow=False)] == [first]
