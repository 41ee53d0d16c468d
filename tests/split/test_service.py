"""`split` through real servers and the public client."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from halfsight.clients.account import Account
from halfsight.clients.feed import Draft, FeedClient, split, training
from halfsight.clients.feed.recommender import Training
from halfsight.clients.feed.split_words import Indexer
from halfsight.deploy.local import local_deployment
from halfsight.errors import (
    AuthenticationError,
    DeniedError,
    IntegrityError,
    InvalidInputError,
    LimitError,
    NotReadyError,
)
from halfsight.wire.profile import FeedProtocol
from halfsight.wire.v1 import split_pb2 as pb
from halfsight.wire.v1.split_pb2_grpc import SplitServiceStub
from tests.support.accounts import admin_of
from tests.support.network import follows, name, town_of

JAZZ = ["saxophone", "bebop", "quartet", "trumpet"]
CHESS = ["gambit", "endgame", "bishop", "stalemate"]
QUICK = Training(epochs=20)


@pytest.fixture(scope="module")
def deployment():
    with local_deployment(jobs=["feed"], protocol="split", record=True) as running:
        yield running


@pytest.fixture
async def town(deployment):
    async with town_of(deployment) as opened:
        yield opened


def admin(town):
    return town.deployment.profile, admin_of(town.deployment, "feed")


async def community(town):
    """A writer, and two readers of opposite tastes who have contributed. No word is listed."""
    await training.configure(*admin(town), Training(), [])
    writer, ann, bob = await town.people("writer", "ann", "bob")
    texts = [f"{words[i % 4]} {words[(i + 1) % 4]}" for i in range(12) for words in (JAZZ, CHESS)]
    for reader in (ann, bob):
        await follows(reader, writer)
    ids = await writer.post_many([Draft(text) for text in texts])
    for reader, liked in ((ann, ids[0::2]), (bob, ids[1::2])):
        await reader.sync()
        await reader.repost(*liked)
        assert await reader.contribute() == 12
    return writer, ann, bob


async def call(feed, method, purpose, part=None):
    stub = SplitServiceStub(feed.connection.channel)
    request = feed.connection.sign(purpose, front=part.SerializeToString() if part else b"")
    return await feed.connection.call(getattr(stub, method), request)


async def liking(feed, post):
    """What the servers' model makes of the words of a post that is on the device."""
    (read,) = (await feed.read(post)).posts
    return sum(part for _, part in (await feed.scorer()).explain(read, refine=False).why.words)


def seen_by(town, role):
    return [received.data for received in town.deployment.view(role)]


def index_calls(town):
    return sum(each.source.endswith("/IndexWords") for each in town.deployment.view("sp"))


async def test_before_anyone_contributes(town):
    with pytest.raises(NotReadyError, match="no account has contributed"):
        await training.train(*admin(town))
    with pytest.raises(NotReadyError, match="no model"):
        await call(await town.join("early"), "Fetch", "split.fetch")


async def test_with_no_word_list_opposite_tastes_get_opposite_rankings(town):
    writer, ann, bob = await community(town)
    assert index_calls(town) >= 3
    trained = await training.train(*admin(town), QUICK)
    assert (await split.status(ann.connection)).model == trained.model
    jazz, chess = await writer.post("bebop trumpet tonight"), await writer.post("gambit bishop")
    for reader, better, worse in ((ann, jazz, chess), (bob, chess, jazz)):
        await reader.sync()
        await reader.refresh()
        assert await liking(reader, better) > await liking(reader, worse) + 0.1
        for refine in (False, True):
            posts = [(await reader.read(post)).posts[0] for post in (better, worse)]
            first, second = (await reader.scorer()).scores(posts, refine=refine)
            assert first > second

    newcomer = await town.join("newcomer")
    await follows(newcomer, writer)
    await writer.post("https://example.org/only-a-link")
    page = await newcomer.ranked()
    assert page.notices == []
    assert page.posts
    assert np.isfinite([post.score for post in page.posts]).all()

    offer = await call(ann, "GetOffer", "split.offer")
    index = (await Indexer(ann.connection, Notes()).indexes(["saxophone"], offer))["saxophone"]
    at_sp, at_ws = (b"".join(seen_by(town, role)) for role in ("sp", "ws"))
    assert b"saxophone" not in at_sp + at_ws
    assert index not in at_sp
    assert name(writer).encode() in at_sp
    assert name(writer).encode() not in at_ws


class Notes(dict):
    put = dict.__setitem__


async def test_listed_and_cached_words_cost_no_exchange_and_agree_with_it(town):
    ann, words = await town.join("ann"), ["harbour", "regatta"]

    async def look_up(notes):
        offer, before = await call(ann, "GetOffer", "split.offer"), index_calls(town)
        found = await Indexer(ann.connection, notes).indexes(words, offer)
        return found, index_calls(town) - before

    await training.configure(*admin(town), Training(), [])
    notes = Notes()
    blinded, calls = await look_up(notes)
    assert calls == 1
    assert await look_up(notes) == (blinded, 0)
    await training.configure(*admin(town), Training(), ["The Harbour regatta"])
    assert await look_up(Notes()) == (blinded, 0)


async def test_vectors_follow_retraining_and_survive_a_bad_run_and_restarts(town):
    writer, ann, _ = await community(town)
    post = await writer.post("saxophone quartet")
    await ann.sync()
    likings = []
    for dimensions in (8, 16):
        trained = await training.train(*admin(town), replace(QUICK, dimensions=dimensions))
        await ann.refresh()
        likings.append(await liking(ann, post))
    assert min(likings) > 0

    with pytest.raises(InvalidInputError, match="lower rate"):
        await training.train(*admin(town), Training(rate=10))
    assert (await split.status(ann.connection)).model == trained.model

    await asyncio.to_thread(town.deployment.kill, "ws")
    await writer.post("saxophone")
    assert (await ann.timeline(1)).posts[0].text == "saxophone"
    await asyncio.to_thread(town.deployment.kill, "sp")
    await asyncio.to_thread(town.deployment.start, "sp", "ws")
    again = await writer.post("saxophone quartet")
    await ann.sync()
    assert await liking(ann, again) == pytest.approx(likings[-1])


async def test_an_account_gets_only_its_own_part_and_leaving_removes_it(town):
    writer, ann, bob = await community(town)
    await training.train(*admin(town), Training(epochs=1))
    stranger = await town.join("stranger")
    await stranger.follow(name(writer))
    models = [await call(feed, "Fetch", "split.fetch") for feed in (ann, bob, stranger)]
    assert [list(model.publishers) for model in models] == [[name(writer)], [name(writer)], []]
    assert models[2].reader == b"" != models[0].reader != models[1].reader

    ids = [(await feed.status()).id for feed in (ann, bob)]
    await ann.withdraw()
    await bob.delete_account()
    assert town.sql("SELECT 1 FROM split_samples WHERE account IN (?, ?)", *ids) == []
    assert town.sql("SELECT reader FROM split_vectors WHERE account IN (?, ?)", *ids) == [(b"",)]


async def test_samples_that_a_restore_brings_back_are_withdrawn_again(town):
    _, ann, _ = await community(town)
    mine = "FROM split_samples WHERE account = ?", (await ann.status()).id
    (backup,) = town.sql(f"SELECT * {mine[0]}", mine[1])
    await ann.withdraw()
    town.sql("INSERT INTO split_samples VALUES (?, ?, ?, ?)", *backup)
    await ann.ranked()
    assert town.sql(f"SELECT 1 {mine[0]}", mine[1]) == []
    await ann.contribute()
    await ann.ranked()
    assert town.sql(f"SELECT 1 {mine[0]}", mine[1]) == [(1,)]


async def test_bad_requests_are_refused(town):
    ann = await town.join("ann")
    stranger = town.channel.as_account(Account.generate("stranger"))
    with pytest.raises(AuthenticationError):
        await call(stranger, "GetWordList", "split.list")
    with pytest.raises(DeniedError):
        await split.configure(ann.connection, Training(), ["word"])
    with pytest.raises(DeniedError):
        await split.train(ann.connection, Training())
    with pytest.raises(LimitError, match="256 words"):
        await call(ann, "IndexWords", "split.index", pb.SplitElements(elements=[b""] * 257))
    with pytest.raises(InvalidInputError, match="group"):
        await call(ann, "IndexWords", "split.index", pb.SplitElements(elements=[bytes(256)]))
    with pytest.raises(InvalidInputError, match="well formed"):
        await call(ann, "Submit", "split.submit", pb.SplitSamples(form="a", lists=[b"a"] * 5))
    assert not (await call(ann, "GetOffer", "split.offer")).form
    with pytest.raises(InvalidInputError, match="rows"):
        await training.train(*admin(town), Training(rows=4096))


async def test_a_blind_account_refuses_it(deployment):
    account = Account.generate("careful")
    account.pin(FeedProtocol.BLIND)
    with pytest.raises(IntegrityError, match="never changes protocol"):
        async with FeedClient.connect(deployment.profile, account):
            pass
