"""All that the SP, the WS and the dealer receive and store, for two inputs of one public shape.

In one, each bundle is a single group of posts with no words, so that nearly every secret is zero
and anything unmasked stands out. In the other, each has eight groups of full posts.
"""

import asyncio
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pytest

from halfsight.clients.feed import blind
from halfsight.deploy.local import local_deployment
from halfsight.feed.blind import bundle
from halfsight.feed.blind.layout import MIN_ROWS, Layout
from halfsight.feed.history import Group
from halfsight.feed.posts import Post
from tests.support import views
from tests.support.blind import newcomer, post, train
from tests.support.network import town_of

USERS = 20
WORDS = [f"private-word-{index}" for index in range(200)]
PUBLISHER = "private-publisher"
SERVERS = "sp", "ws"


@dataclass(repr=False)
class Run:
    samples: list
    uploads: list
    releases: list
    names: list
    received: dict  # role -> source -> messages
    stored: dict
    shares: dict

    def messages(self, role, prefix=""):
        sources = self.received[role]
        return [m for source in sources if source.startswith(prefix) for m in sources[source]]

    def everything(self, role):
        return [*self.messages(role), self.stored[role]]


async def record(deployment, histories):
    samples = [bundle.Sample.of(groups, MIN_ROWS) for groups in histories]
    uploads = list(map(bundle.split, samples))
    async with town_of(deployment) as town:
        users = [await newcomer(town) for _ in uploads]
        for user, upload in zip(users, uploads, strict=True):
            await blind.upload(user.connection, upload)
        await train(town, epochs=2, dimensions=4)
        releases = [await user.fetch() for user in users]
    received, stored, shares = {}, {}, {}
    for role in map(str, deployment.roles):
        received[role] = views.by_source(deployment.view(role))
        stored[role] = views.stored_bytes(deployment.folder(role)) + deployment.log(role).encode()
    for role in SERVERS:
        with closing(sqlite3.connect(deployment.folder(role) / f"{role}.db")) as db:
            shares[role] = [share for (share,) in db.execute("SELECT share FROM blind_shares")]
    names = [user.connection.account.name for user in users]
    return Run(samples, uploads, releases, names, received, stored, shares)


@pytest.fixture(scope="module")
def runs():
    random = np.random.default_rng(0)

    def full():
        levels = random.integers(64, size=14, dtype=np.uint8).tobytes()
        return Post(PUBLISHER, tuple(random.choice(WORDS, 32, False).tolist()), levels)

    recorded = []
    for histories in (
        [[Group(post(), (post(),) * 4)]] * USERS,
        [[Group(full(), (full(),) * 4) for _ in range(8)] for _ in range(USERS)],
    ):
        with local_deployment(jobs=["feed"], record=True) as deployment:
            recorded.append(asyncio.run(record(deployment, histories)))
    return recorded


def test_all_that_each_role_receives_and_keeps_has_the_same_sizes(runs):
    first, second = runs
    for role, sources in first.received.items():
        assert sources.keys() == second.received[role].keys()
        for source in sources:
            # How often the stores are compared depends on when the servers came up.
            if not any(
                f"LedgerService/{call}" in source for call in ("Settle", "Merge", "Conclude")
            ):
                views.assert_same_sizes(sources[source], second.received[role][source])
    for role in SERVERS:
        views.assert_same_sizes(first.shares[role], second.shares[role])


@pytest.mark.parametrize("role", SERVERS)
def test_messages_of_a_run_and_stored_shares_look_uniform(runs, role):
    for run in runs:
        messages = run.messages(role, "link:")
        assert len(messages) > 100
        for message in [
            *(m for m in messages if len(m) >= 2048),
            *(s[1:] for s in run.shares[role]),
        ]:
            views.assert_uniform(message)
        # Shorter ones only steer the session, and the last byte may be padded with zeros.
        views.assert_uniform(b"".join(m[:-1] for m in messages if 64 <= len(m) < 2048))


def test_what_the_servers_open_looks_uniform(runs):
    """A share alone is uniform even if its mask is zero. The sum of an exchange would not be."""
    sent = [runs[0].messages(role, f"link:{peer}") for role, peer in (SERVERS, SERVERS[::-1])]
    checked = 0
    for size in {len(message) for message in sent[0] if len(message) >= 2048}:
        ours, theirs = ([m for m in messages if len(m) == size] for messages in sent)
        for pair in zip(ours, theirs, strict=False):
            first, second = (np.frombuffer(message, np.uint8) for message in pair)
            views.assert_uniform((first + second).tobytes())
            views.assert_uniform((first ^ second).tobytes())
            checked += 1
    assert checked > 50


def test_uploads_look_alike(runs):
    for part in range(3):
        views.assert_alike(*(b"".join(upload[part] for upload in run.uploads) for run in runs))


def test_no_role_has_a_word_a_row_a_feature_or_a_score(runs):
    run = runs[1]
    sample = run.samples[0]
    secrets = [*WORDS[:3], PUBLISHER, sample.features[0].tobytes()]
    secrets += [sample.reads[0, :8].astype(kind).tobytes() for kind in ("<u2", "<u4", "<i8")]
    secrets += [release[-60:] for release in run.releases[:2]]
    for role in run.received:
        views.assert_absent(secrets, run.everything(role))
    for role in "ws", "dealer":
        views.assert_absent(run.names[:3], run.everything(role))


def test_each_role_has_only_its_own_part_of_a_bundle(runs):
    run = runs[1]
    tau, front, back = run.uploads[0]
    views.assert_absent([back[:16], back[16:], run.shares["ws"][0][1:33]], run.everything("sp"))
    views.assert_absent([front[:16], front[16:48], run.shares["sp"][0][1:33]], run.everything("ws"))
    views.assert_absent([tau[7:39], tau[-32:], front[16:48], back[16:]], run.everything("dealer"))
    views.assert_absent([front[:16], back[:16]], [run.stored["dealer"]])


def test_the_dealer_gets_only_route_seeds_and_orders_that_no_secret_changes(runs):
    def orders(run):
        seeds = [b"".join(upload[part][:16] for upload in run.uploads) for part in (1, 2)]
        return [json.loads(m) for m in run.messages("dealer") if m and m not in seeds]

    assert orders(runs[0]) == orders(runs[1])
    assert str(Layout(MIN_ROWS, 8).extent.slots) in str(orders(runs[0]))
