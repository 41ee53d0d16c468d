"""An SP that lies, replies that are lost, and servers that stop."""

import asyncio
import os
import sqlite3
from contextlib import aclosing, closing

import pytest

from halfsight.clients.account import Account
from halfsight.clients.admin import AdminClient
from halfsight.clients.feed import FeedClient
from halfsight.crypto import posts
from halfsight.errors import (
    AuthenticationError,
    BusyError,
    ConflictError,
    IntegrityError,
    InvalidInputError,
    LimitError,
    NotFoundError,
    UnavailableError,
)
from halfsight.wire.network import MAX_BATCH, MAX_LIVE
from halfsight.wire.profile import FeedProtocol
from halfsight.wire.v1 import network_pb2 as pb
from halfsight.wire.v1.network_pb2_grpc import NetworkServiceStub
from tests.support.accounts import admin_of, invitation
from tests.support.network import follows, name, texts
from tests.support.views import assert_absent, stored_bytes

NUMBER = "(SELECT number FROM people WHERE name = ?)"


def signed(feed, purpose, message):
    return feed.connection.sign(f"network.{purpose}", front=message.SerializeToString())


async def send(feed, method, request):
    stub = NetworkServiceStub(feed.connection.channel)
    return await feed.connection.call(getattr(stub, method), request)


def new_post(**fields):
    usual = {"id": os.urandom(16), "sealed": bytes(min(posts.SEALED_SIZES))}
    return pb.NewPost(**usual | fields)


async def test_the_servers_receive_and_store_no_plaintext(town):
    ana, bo = await town.people("ana", "bo")
    await follows(bo, ana)
    words = ["marmalade", "zeppelins", "notanaccount", "example.org/private"]
    post, _ = await ana.post_many(
        ["marmalade #zeppelins @notanaccount", "https://example.org/private"]
    )
    await bo.ranked(why=True)
    await bo.repost(post)
    assert await bo.contribute() == 1
    deployment = town.deployment
    for role in deployment.roles:
        received = [message.data for message in deployment.view(role)]
        held = [stored_bytes(deployment.folder(role)), deployment.log(role).encode()]
        assert_absent(words, received + held)
    assert_absent(
        [name(ana), name(bo), bytes.fromhex(post)], (m.data for m in deployment.view("ws"))
    )


async def test_a_removed_follower_cannot_decrypt_later_posts_even_with_the_sps_help(town):
    ana, bo, cy = await town.people("ana", "bo", "cy")
    await follows(bo, ana)
    await follows(cy, ana)
    await ana.post("earlier")
    (edge,) = town.sql(f"SELECT * FROM follows WHERE follower = {NUMBER}", name(bo))
    (key,) = town.sql(f"SELECT * FROM wrapped_keys WHERE follower = {NUMBER}", name(bo))
    await ana.remove_follower(name(bo))
    later = await ana.post("later")
    assert (await texts(bo), await texts(cy)) == ([], ["later", "earlier"])

    town.sql("INSERT INTO follows VALUES (?, ?, ?, ?, ?)", *edge)
    (row,) = town.sql("SELECT epoch, time_ms, sealed FROM posts WHERE id = ?", bytes.fromhex(later))
    for epoch in key[2], row[0]:
        town.sql("INSERT INTO wrapped_keys VALUES (?, ?, ?, ?)", *key[:2], epoch, key[3])
    page = await bo.timeline()
    assert ([p.text for p in page.posts], [r.id for r in page.refused]) == (["earlier"], [later])
    old_key = posts.unwrap_key(key[3], name(ana), key[2], bo.account.keys)
    with pytest.raises(IntegrityError, match="epoch's key"):
        header = posts.Header(name(ana), bytes.fromhex(later), *row[:2])
        posts.open_post(ana.account.keys.public, old_key, header, row[2])

    # Nor does the follower that the SP put back get the next epoch's key.
    await ana.remove_follower(name(cy))
    assert await ana.followers() == []
    assert [contact.name for contact in await ana.requests()] == [name(bo)]


def epoch_of(town, post):
    return town.sql("SELECT epoch FROM posts WHERE id = ?", bytes.fromhex(post))[0][0]


async def test_an_sp_that_rolls_an_epoch_back_gets_no_post_under_the_old_key(town):
    ana, bo = await town.people("ana", "bo")
    await follows(bo, ana)
    old = epoch_of(town, await ana.post("earlier"))
    await ana.remove_follower(name(bo))
    town.sql("UPDATE people SET epoch = ? WHERE name = ?", old, name(ana))
    assert epoch_of(town, await ana.post("later")) > old


async def test_keys_that_register_again_after_a_deletion_repeat_no_epoch(town):
    ana = await town.join("ana")
    old = epoch_of(town, await ana.post("first life"))
    await ana.delete_account()
    await ana.register(invitation(town.deployment, "feed"))
    assert epoch_of(town, await ana.post("second life")) > old


@pytest.mark.parametrize(
    "change",
    ["sealed = zeroblob(length(sealed))", "sealed = x'01'", "time_ms = time_ms + 1", "id = x'00'"],
)
async def test_an_altered_post_is_refused_and_hides_no_other(town, change):
    ana, bo = await town.people("ana", "bo")
    await follows(bo, ana)
    _, bad, _ = await ana.post_many(["one", "two", "three"])
    town.sql(f"UPDATE posts SET {change} WHERE id = ?", bytes.fromhex(bad))
    for page in await bo.timeline(), await bo.ranked():
        assert sorted(post.text for post in page.posts) == ["one", "three"]
        assert [refusal.author for refusal in page.refused] == [name(ana)]
    refused = []
    async with aclosing(bo.live(0, on_refusal=refused.append)) as live:
        assert [(await anext(live)).text for _ in range(2)] == ["one", "three"]
    assert len(refused) == 1


async def test_a_forged_repost_gets_no_credit(town):
    ana, bo, cy = await town.people("ana", "bo", "cy")
    await follows(bo, ana)
    await follows(cy, ana, bo)
    post = await ana.post("hello")
    forged = pb.Reposts(pointers=[pb.Pointer(id=bytes.fromhex(post), signature=bytes(64))])
    await send(bo, "Repost", signed(bo, "repost", forged))
    assert [(p.text, p.reposter) for p in (await cy.timeline()).posts] == [("hello", None)] * 2


async def test_a_swapped_key_is_refused(town):
    ana, bo, cy, di = await town.people("ana", "bo", "cy", "di")
    await follows(bo, ana, cy)
    await ana.post("from ana")
    await cy.post("from cy")
    await ana.follow(name(di))
    await di.requests()
    false = Account.generate("false").keys.public
    town.sql("UPDATE people SET public_keys = ? WHERE name = ?", false.to_bytes(), name(ana))

    page = await bo.timeline()
    assert [post.text for post in page.posts] == ["from cy"]
    assert "keys have changed" in page.refused[0].reason
    pinned = (await bo.following())[0]
    assert (pinned.fingerprint, pinned.offered) == (ana.account.fingerprint, false.fingerprint)
    with pytest.raises(IntegrityError, match="keys have changed"):
        await di.approve(name(ana))
    assert await di.followers() == []


async def test_keys_that_an_admin_reset_are_trusted_only_once_verified(town):
    ana, bo = await town.people("ana", "bo")
    await follows(bo, ana)
    await follows(ana, bo)
    profile, admin = town.deployment.profile, admin_of(town.deployment, "feed")
    async with AdminClient.connect(profile, admin, job="feed") as client:
        invitation = await client.reset_keys(name(ana))
    found = town.channel.as_account(Account.generate(name(ana)))
    await found.register(invitation)
    await found.post("on my new phone")
    await found.approve(name(bo))

    page = await bo.ranked()
    assert (page.posts, len(page.refused)) == ([], 1)
    with pytest.raises(IntegrityError):
        await bo.approve(name(ana))
    with pytest.raises(IntegrityError):
        await bo.verify(name(ana), ana.account.fingerprint)
    assert (await bo.verify(name(ana), found.account.fingerprint.upper())).verified
    assert [post.text for post in (await bo.ranked()).posts] == ["on my new phone"]
    await found.follow(name(bo))
    await bo.approve(name(ana))
    await bo.post("welcome back")
    assert await texts(found) == ["welcome back"]


async def test_a_blind_account_refuses_a_deployment_that_announces_split(town):
    ana = await town.join("ana")
    announced = town.deployment.profile.feed.model_copy(update={"protocol": FeedProtocol.SPLIT})
    with pytest.raises(IntegrityError, match="blind"):
        async with FeedClient.connect(announced, ana.account):
            pass


async def test_nobody_gets_anothers_timeline_or_reposts_what_they_cannot_read(town):
    ana, bo, cy = await town.people("ana", "bo", "cy")
    await follows(bo, ana)
    post = await ana.post("for bo")
    impostor = town.channel.as_account(Account.generate(name(bo)))
    with pytest.raises(AuthenticationError):
        await impostor.timeline()
    query = pb.TimelineQuery(limit=10).SerializeToString()
    aimed = cy.connection.sign("network.timeline", name(bo), front=query)
    assert not (await send(cy, "ReadTimeline", aimed)).deliveries
    with pytest.raises(AuthenticationError):
        await send(bo, "ReadTimeline", signed(bo, "following", pb.TimelineQuery(limit=10)))
    pointer = pb.Pointer(id=bytes.fromhex(post), signature=bytes(64))
    with pytest.raises(NotFoundError):
        await send(cy, "Repost", signed(cy, "repost", pb.Reposts(pointers=[pointer])))


async def test_a_retry_is_applied_once_and_does_not_bring_back_a_deleted_post(town):
    ana = await town.join("ana")
    post = new_post()
    request = signed(ana, "publish", pb.Publication(epoch=1, posts=[post]))
    count = f"SELECT count(*) FROM posts WHERE author = {NUMBER}"
    await asyncio.gather(*(send(ana, "Publish", request) for _ in range(3)))
    assert town.sql(count, name(ana)) == [(1,)]
    with pytest.raises(ConflictError):
        await send(ana, "Publish", signed(ana, "publish", pb.Publication(epoch=1, posts=[post])))
    await ana.delete_post(post.id.hex())
    await send(ana, "Publish", request)
    assert town.sql(count, name(ana)) == [(0,)]


async def test_malformed_and_oversized_posts_are_refused_whole(town):
    ana = await town.join("ana")
    for batch, error in [
        ([new_post(id=b"short")], InvalidInputError),
        ([new_post(sealed=b"unpadded")], InvalidInputError),
        ([new_post(time_ms=-1)], InvalidInputError),
        ([new_post(mentions=["x"] * 51)], LimitError),
        ([new_post(attachment=bytes(5000))], LimitError),
        ([new_post() for _ in range(MAX_BATCH)], LimitError),
    ]:
        publication = pb.Publication(epoch=1, posts=[new_post(), *batch])
        with pytest.raises(error):
            await send(ana, "Publish", signed(ana, "publish", publication))
    assert town.sql(f"SELECT * FROM posts WHERE author = {NUMBER}", name(ana)) == []


async def test_live_timelines_are_limited(town):
    ana, bo = await town.people("ana", "bo")
    await follows(bo, ana)
    await ana.post("hello")
    streams = [bo.live(0) for _ in range(MAX_LIVE + 1)]
    for stream in streams[:-1]:
        await anext(stream)
    with pytest.raises(BusyError, match=str(MAX_LIVE)):
        await anext(streams[-1])
    for stream in streams:
        await stream.aclose()


async def test_posts_made_during_a_removal_all_reach_those_who_stay(town):
    ana, bo, cy, di = await town.people("ana", "bo", "cy", "di")
    for feed in bo, cy, di:
        await follows(feed, ana)
    posting = [ana.post(f"post {i}") for i in range(8)]
    await asyncio.gather(ana.remove_follower(name(cy)), di.unfollow(name(ana)), *posting)
    assert sorted(await texts(bo)) == [f"post {i}" for i in range(8)]


async def test_a_killed_sp_keeps_everything_and_live_timelines_carry_on(town):
    ana, bo = await town.people("ana", "bo")
    await follows(bo, ana)
    async with aclosing(bo.live(0)) as live, aclosing(bo.live(0, patience_s=0)) as impatient:
        await ana.post("one")
        assert (await anext(live)).text == (await anext(impatient)).text == "one"
        await ana.post("two")
        assert (await anext(impatient)).text == "two"
        town.deployment.kill("sp")
        with pytest.raises(UnavailableError):
            await anext(impatient)
        await asyncio.to_thread(town.deployment.start, "sp")
        await ana.post("three")
        assert [(await asyncio.wait_for(anext(live), 20)).text for _ in "ab"] == ["two", "three"]
    assert await texts(bo) == ["three", "two", "one"]


async def test_after_a_restore_the_devices_remove_again_and_miss_nothing(town, tmp_path):
    ana, bo, cy = await town.people("ana", "bo", "cy")
    await follows(bo, ana)
    await follows(cy, ana, bo)
    regretted, kept = await ana.post_many(["regretted", "kept"])
    tablet = town.channel.as_account(ana.account)
    early, third, fourth, fifth = await ana.post_many(["early", "third", "fourth", "fifth"])
    await ana.delete_post(early)
    await bo.sync()
    await bo.repost(kept)
    town.sql("VACUUM INTO ?", str(tmp_path / "backup"))
    await ana.delete_post(regretted)
    await tablet.delete_post(third)
    await bo.undo_repost(kept)
    await ana.post_many(["lost"] * 5)
    await cy.ranked()

    town.deployment.stop("sp")
    with (
        closing(sqlite3.connect(tmp_path / "backup")) as backup,
        closing(sqlite3.connect(town.deployment.folder("sp") / "sp.db")) as store,
    ):
        backup.backup(store)
    await asyncio.to_thread(town.deployment.start, "sp")
    await ana.post("after the restore")
    # New removals, from this device or another, must not hide the forgotten ones.
    await town.channel.as_account(ana.account).delete_post(fourth)
    await ana.delete_post(fifth)
    await tablet.sync()
    await bo.sync()
    assert await texts(cy) == ["after the restore", "kept"]
    await ana.post("later still")
    assert len((await cy.ranked()).posts) == 2


@pytest.mark.parametrize("disguise", ["{} ", "{}\u200b", "\u0430{}"])
async def test_the_sp_cannot_slip_in_a_look_alike_author(town, disguise):
    ana, bo, puppet = await town.people("ana", "bo", "puppet")
    await follows(bo, ana)
    await ana.post("genuine")
    await puppet.post("enters the network")
    puppet.account.name = disguise.format(name(ana))
    town.sql("UPDATE people SET name = ? WHERE name = ?", name(puppet), f"puppet_{town.suffix}")
    copy = f"SELECT follower, {NUMBER}, NULL, NULL, mark FROM follows WHERE follower = {NUMBER}"
    town.sql(f"INSERT INTO follows {copy}", name(puppet), name(bo))
    await puppet.approve(name(bo))
    forged = await puppet.post("forged")

    page = await bo.timeline()
    assert [post.text for post in page.posts] == ["genuine"]
    assert page.refused[0].id == forged and "never asked to follow" in page.refused[0].reason
    assert [contact.name for contact in await bo.following()] == [name(ana)]


async def test_only_the_users_own_contacts_are_reported_as_mentions(town):
    ana, followed, approved, planted = await town.people("ana", "followed", "approved", "planted")
    await ana.follow(name(followed))
    await follows(approved, ana)
    await planted.follow(name(ana))
    await ana.requests()
    await ana.post(" ".join(f"@{name(feed)}" for feed in (followed, approved, planted)))
    told = "SELECT name FROM mentions JOIN people ON target = number WHERE author = "
    assert sorted(town.sql(told + NUMBER, name(ana))) == [(name(approved),), (name(followed),)]
