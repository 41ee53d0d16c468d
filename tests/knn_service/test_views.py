"""All that each server receives and stores, for two inputs that differ in everything secret.

In one, everyone likes nothing and has the first label: all its bits are zero, so anything unmasked
stands out, and every distance ties. The other is random.
"""

import asyncio
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from random import Random

import numpy as np
import pytest

from halfsight.clients.knn import Method
from halfsight.deploy.local import local_deployment
from halfsight.wire.rights import Right
from halfsight.wire.v1.access_pb2 import SignedPart, SignedRequest
from tests.support import views
from tests.support.knn_service import answers, expected, fresh_name, member, random_rows

ITEMS = [f"item{index}" for index in range(120)]
CLASSES = ["lark", "owl", "swift"]
USERS = [f"private-user-{index}" for index in range(300)]
REFERENCE = "private-reference"
OUTSIDE = "private-item-outside-the-catalogue"
K = 9


@dataclass
class Run:
    name: str
    rows: list
    received: dict  # phase -> role -> source -> messages
    stored: dict
    halves: dict


async def record(deployment, rows, queries):
    roles, seen = deployment.roles, dict.fromkeys(deployment.roles, 0)

    async def news():
        """What has come since the last call, once the dealer has filled the orders it has."""
        now = None
        while now != (now := {role: deployment.view(role) for role in roles}):
            await asyncio.sleep(0.2)
        fresh = {role: views.by_source(now[role][seen[role] :]) for role in roles}
        seen.update({role: len(now[role]) for role in roles})
        return fresh

    async with member(deployment) as knn, member(deployment, Right.CONSUMER) as ads:
        name, received = fresh_name(), {}
        await knn.create(name, ITEMS, CLASSES)
        await news()
        await knn.enroll_many(name, [(user, *row) for user, row in zip(USERS, rows, strict=True)])
        await knn.update(name, *rows[5], user=USERS[5])
        await knn.withdraw(name, user=USERS[-1])
        for method in Method.THRESHOLD_KSELECT, Method.SORT_AND_SWAP:
            how = {"k": K, "method": method, "consumer": ads.account.name, "reference": REFERENCE}
            label = await knn.classify(name, queries[0], **how)
            assert [label] == expected(rows[:-1], queries[:1], K, ITEMS, CLASSES)
        received["fixed"] = await news()

        for query in queries:
            await answers(knn, name, [query], K)
        received["shuffled"] = await news()

    stored = {
        role: views.stored_bytes(deployment.folder(role)) + deployment.log(role).encode()
        for role in roles
    }
    halves = {}
    for role in "alice", "bob":
        with closing(sqlite3.connect(deployment.folder(role) / f"{role}.db")) as db:
            found = db.execute("SELECT half FROM records WHERE kind = ?", [f"row:{name}"])
            halves[role] = b"".join(half for (half,) in found)
    return Run(name, rows, received, stored, halves)


@pytest.fixture(scope="module", params=[True, False], ids=["dealer", "no dealer"])
def runs(request):
    random = Random(0)
    varied = random_rows(random, len(USERS), ITEMS, CLASSES)
    count = 40 if request.param else 2  # oblivious transfer would fill the disk with recordings
    inputs = [
        ([([], CLASSES[0])] * len(USERS), [[]] * count),
        (varied, [[*likes, OUTSIDE] for likes, _ in varied[:count]]),
    ]
    # Work in quiet moments would make the order of messages depend on the clock.
    options = {"dealer": request.param, "overrides": {"alice": {"knn": {"work_ahead": False}}}}
    recorded = []
    for rows, queries in inputs:
        with local_deployment(jobs=["knn"], record=True, **options) as deployment:
            recorded.append(asyncio.run(record(deployment, rows, queries)))
    return recorded


def messages(run, phase, role, prefix):
    sources = run.received[phase][role]
    return [data for source in sources if source.startswith(prefix) for data in sources[source]]


def test_uploads_and_the_published_methods_have_the_same_sizes(runs):
    first, second = (run.received["fixed"] for run in runs)
    for role in first:
        assert first[role].keys() == second[role].keys()
        assert first[role]
        for source in first[role]:
            views.assert_same_sizes(first[role][source], second[role][source])


@pytest.mark.parametrize("runs", [True], ids=["dealer"], indirect=True)
def test_shuffle_select_has_the_same_distribution_of_sizes(runs):
    def each_query(run):
        sizes = []
        for message in messages(run, "shuffled", "bob", "link:alice"):
            if run.name.encode() in message:  # Alice names the data set as a query begins
                sizes.append([])
            sizes[-1].append(len(message))
        return sizes

    def each_order(run):
        orders = messages(run, "shuffled", "dealer", "link:")
        return [sum(count for *_, count in json.loads(order)) for order in orders]

    for measure in sum, len:
        views.assert_same_distribution(*([measure(s) for s in each_query(run)] for run in runs))
    views.assert_same_distribution(*map(each_order, runs))


def test_shares_look_uniform_as_sent_and_as_stored(runs):
    for run in runs:
        (upload,) = messages(run, "fixed", "alice", "call:/halfsight.wire.v1.KnnService/Enroll")
        views.assert_uniform(SignedRequest.FromString(upload).front.part)
        opened = max(messages(run, "fixed", "bob", "envelope"), key=len)
        views.assert_uniform(SignedPart.FromString(opened).part)
        for role in "alice", "bob":
            views.assert_uniform(run.halves[role])


@pytest.mark.parametrize("phase", ["fixed", "shuffled"])
@pytest.mark.parametrize("role", ["alice", "bob"])
def test_protocol_messages_look_uniform(runs, role, phase):
    """The last byte of a packed array has padding, which only long messages can hide."""
    streams = [messages(run, phase, role, "link:") for run in runs]
    for stream, run in zip(streams, runs, strict=True):
        long = [m[:-1] for m in stream if len(m) >= 2048 and run.name.encode() not in m]
        views.assert_uniform(b"".join(long))
    short = (
        [m for m in s if len(m) < 2048 and r.name.encode() not in m]
        for s, r in zip(streams, runs, strict=True)
    )
    views.assert_alike(*map(b"".join, short))


def test_no_server_receives_or_stores_plaintext(runs):
    run = runs[1]
    profiles = [
        np.packbits(np.isin(ITEMS, likes), bitorder="little").tobytes()
        for likes, _ in run.rows[:60]
        if 40 < len(likes) < 80
    ]
    assert profiles
    for role, stored in run.stored.items():
        received = [data for phase in run.received for data in messages(run, phase, role, "")]
        secrets = [*profiles, "private-user", REFERENCE, OUTSIDE]
        if role == "dealer":
            secrets += [run.name, ITEMS[-1]]
        views.assert_absent(secrets, [stored, *received])


def test_the_checks_notice_a_leak():
    random = np.random.default_rng(0)
    noise, biased = random.bytes(20_000), random.bytes(19_000) + bytes(1000)
    leaks = [
        lambda: views.assert_uniform(biased),
        lambda: views.assert_uniform(bytes(range(256)) * 20),
        lambda: views.assert_alike(noise, biased),
        lambda: views.assert_absent([noise[50:60]], [b"", noise]),
        lambda: views.assert_same_sizes([b"ab"], [b"abc"]),
        lambda: views.assert_same_distribution(range(40), range(30, 70)),
    ]
    for check in leaks:
        with pytest.raises(AssertionError):
            check()
