"""Follows, posts and timelines, against real servers."""

import asyncio
from contextlib import aclosing

import pytest

from halfsight.clients.feed import Draft, inbox, reader, visits
from halfsight.errors import AuthenticationError, InvalidInputError, LimitError, NotFoundError
from halfsight.feed.features import social_features
from tests.support.network import follows, name, texts
from tests.support.views import assert_absent, stored_bytes


def names(contacts):
    return [contact.name for contact in contacts]


async def test_a_follow_shows_nothing_until_it_is_approved(town):
    ana, bo, cy = await town.people("ana", "bo", "cy")
    await ana.post("before")
    (asked,) = await bo.follow(name(ana))
    await cy.follow(name(ana))
    assert (asked.waiting, asked.fingerprint) == (True, ana.account.fingerprint)
    assert names(await ana.requests()) == [name(bo), name(cy)]
    assert await texts(bo) == []

    await ana.approve(name(bo))
    await ana.reject(name(cy))
    await ana.post("after")
    assert await texts(bo) == ["after", "before"]
    assert (await texts(cy), await cy.following(), await ana.requests()) == ([], [], [])
    assert names(await ana.followers()) == [name(bo)]
    assert not (await bo.follow(name(ana)))[0].waiting


async def test_a_new_follower_reads_from_the_current_epoch_on(town):
    ana, bo, cy, di = await town.people("ana", "bo", "cy", "di")
    await follows(bo, ana)
    await follows(cy, ana)
    await ana.post("first epoch")
    await ana.remove_follower(name(cy))
    await ana.post("second epoch")
    await di.ranked()
    await follows(di, ana)
    assert await texts(bo) == ["second epoch", "first epoch"]
    assert [post.text for post in (await di.ranked()).posts] == ["second epoch"]


async def test_unfollowing_ends_the_epoch_and_empties_the_timeline(town):
    ana, bo, cy = await town.people("ana", "bo", "cy")
    await follows(bo, ana)
    await follows(cy, ana)
    old = await ana.post("one")
    await bo.sync()
    await bo.unfollow(name(ana))
    new = await ana.post("two")
    epochs = [
        town.sql("SELECT epoch FROM posts WHERE id = ?", bytes.fromhex(p)) for p in (old, new)
    ]
    assert epochs[0] < epochs[1]
    assert (await texts(bo), (await bo.ranked()).posts) == ([], [])
    assert await texts(cy) == ["two", "one"]


async def test_bad_requests_are_refused_and_change_nothing(town):
    ana, bo = await town.people("ana", "bo")
    await follows(bo, ana)
    theirs = await ana.post("mine")
    for call, error in [
        (lambda: ana.follow(name(bo), "nobody"), NotFoundError),
        (lambda: ana.follow(name(ana)), InvalidInputError),
        (lambda: ana.unfollow(name(bo)), NotFoundError),
        (lambda: ana.approve(name(bo)), NotFoundError),
        (lambda: ana.reject(name(bo)), NotFoundError),
        (lambda: ana.remove_follower(name(bo), "nobody"), NotFoundError),
        (lambda: ana.post_many(["fine", "x" * 20_000]), LimitError),
        (lambda: ana.post_many([Draft("when", float("nan"))]), InvalidInputError),
        (lambda: bo.delete_post(theirs), NotFoundError),
        (lambda: bo.undo_repost(theirs), NotFoundError),
        (lambda: bo.repost("abcdef"), NotFoundError),
        (lambda: bo.repost("not an id"), InvalidInputError),
        (lambda: bo.timeline(10**6), LimitError),
        (lambda: bo.timeline(cursor="r1-20"), InvalidInputError),
        (lambda: bo.ranked(cursor="t5"), InvalidInputError),
    ]:
        with pytest.raises(error):
            await call()
    assert (await ana.following(), names(await ana.followers())) == ([], [name(bo)])
    assert await texts(bo) == ["mine"]


async def test_a_repost_reaches_only_those_who_may_read_its_author(town):
    ana, bo, cy, di = await town.people("ana", "bo", "cy", "di")
    await follows(bo, ana)
    await follows(cy, ana, bo)
    await follows(di, bo)
    post = await ana.post("worth sharing")
    await bo.sync()
    await bo.repost(post[:8])
    await bo.repost(post)
    assert [(p.id, p.reposter) for p in (await cy.timeline()).posts] == [
        (post, name(bo)),
        (post, None),
    ]
    assert [(p.id, p.reposter) for p in (await cy.ranked()).posts] == [(post, name(bo))]
    assert await texts(di) == []

    ((signature,),) = town.sql(
        "SELECT signature FROM entries JOIN posts ON post = posts.position "
        "WHERE id = ? AND signature NOT NULL",
        bytes.fromhex(post),
    )
    await bo.undo_repost(post)
    assert [p.reposter for p in (await cy.timeline()).posts] == [None]
    assert_absent([signature], [stored_bytes(town.deployment.folder("sp"))])


async def test_a_deleted_post_leaves_the_store_and_the_devices(town, tmp_path):
    ana, bo = await town.join("ana", tmp_path / "ana"), await town.join("bo", tmp_path / "bo")
    await follows(bo, ana)
    post, _ = await ana.post_many(["a thing regretted", "kept"])
    await bo.sync()
    await bo.repost(post)
    ((sealed,),) = town.sql("SELECT sealed FROM posts WHERE id = ?", bytes.fromhex(post))
    await ana.delete_post(post)
    assert [p.text for p in (await bo.ranked()).posts] == await texts(bo) == ["kept"]
    assert await texts(bo, limit=1) == ["kept"]
    assert [p.text for p in await ana.posts()] == ["kept"]
    stores = [stored_bytes(town.deployment.folder("sp")), stored_bytes(tmp_path)]
    assert_absent([sealed[:40], sealed[-40:], "a thing regretted"], stores)


async def test_deleting_an_account_removes_all_that_it_did(town):
    ana, bo, cy = await town.people("ana", "bo", "cy")
    await follows(bo, ana, cy)
    await follows(ana, cy)
    gone, stays = await ana.post(f"hello @{name(cy)}"), await cy.post("still here")
    for feed, post in [(ana, stays), (bo, gone)]:
        await feed.sync()
        await feed.repost(post)
    await ana.delete_account()

    assert [post.text for post in (await bo.ranked()).posts] == ["still here"]
    (post,) = (await bo.timeline()).posts
    assert (post.text, post.features) == ("still here", features(reader_followees=1))
    assert names(await bo.following()) == [name(cy)]
    assert_absent([name(ana), bytes.fromhex(gone)], [stored_bytes(town.deployment.folder("sp"))])
    await bo.undo_repost(gone)
    with pytest.raises(AuthenticationError):
        await ana.post("again")


def features(**counts):
    zero = "shared_followees publisher_followees mentions_by_reader reposts_by_others"
    usual = dict.fromkeys([*zero.split(), "publisher_mentions"], 0)
    usual |= {"publisher_followers": 1, "publisher_posts": 1, "friends": False}
    return social_features(**usual | counts)


async def test_each_delivery_has_the_eight_features_without_the_readers_own_repost(town):
    ana, bo, cy, di = await town.people("ana", "bo", "cy", "di")
    await follows(bo, ana, cy)
    await follows(ana, bo, cy, di)
    await follows(cy, ana)
    await di.follow(name(ana))  # waiting, so it counts nowhere
    post, *_ = await ana.post_many(["one", "two", "three"])
    await bo.post_many([f"hi @{name(ana).upper()}", f"@{name(ana)} @{name(ana)}"])
    await cy.post(f"and @{name(ana)}")
    await bo.delete_post(await bo.post(f"@{name(ana)} never mind"))
    for feed in bo, cy:
        await feed.sync()
        await feed.repost(post)
    delivered = {p.features for p in (await bo.timeline()).posts if p.id == post}
    expected = features(
        shared_followees=1,
        reader_followees=2,
        publisher_followees=3,
        publisher_followers=2,
        mentions_by_reader=2,
        friends=True,
        reposts_by_others=1,
        publisher_mentions=3,
        publisher_posts=3,
    )
    assert delivered == {expected}


async def test_pages_neither_lose_nor_repeat_while_posts_arrive(town):
    ana, bo, cy = await town.people("ana", "bo", "cy")
    await follows(cy, ana, bo)
    ids = [await (ana, bo)[i % 2].post(f"post {i}") for i in range(11)]
    seen, cursor = [], None
    for _ in range(3):
        page = await cy.timeline(4, cursor)
        seen, cursor = seen + [post.id for post in page.posts], page.cursor
        await ana.post("meanwhile")
    assert (seen, cursor) == (ids[::-1], None)


async def test_the_largest_posts_come_in_several_pages(town):
    ana, bo = await town.people("ana", "bo")
    await follows(bo, ana)
    ids = await ana.post_many([f"{i} " + "x" * 16_000 for i in range(300)])
    first = await bo.timeline(300)
    assert first.cursor and len(first.posts) < 300
    await bo.sync()
    assert len((await bo.read(*ids)).posts) == 300


async def test_live_gives_each_post_once_under_concurrent_authors(town):
    bo, *authors = await town.people("bo", "a", "b", "c")
    await follows(bo, *authors)
    await authors[0].post("before")
    start = await bo.sync()
    posting = asyncio.gather(*(a.post(f"post {i}") for i in range(10) for a in authors))
    seen = []
    for _ in range(3):  # each stream carries on from the last
        async with aclosing(bo.live(seen[-1].position if seen else start)) as live:
            seen += [await asyncio.wait_for(anext(live), 20) for _ in range(10)]
    assert sorted(post.id for post in seen) == sorted(await posting)


async def test_ranking_learns_from_reposts_explains_and_pages(town):
    ana, bo = await town.people("ana", "bo")
    await follows(bo, ana)
    ids = await ana.post_many(f"{'chess' if i % 5 == 0 else 'golf'} news {i}" for i in range(60))
    await bo.ranked()
    await bo.repost(*ids[::5])
    await ana.post_many(["golf today", "chess today", "golf again"])

    first = await bo.ranked(2, why=True)
    assert first.posts[0].text == "chess today"
    assert first.posts[0].why.words[0][0] == "chess"
    await ana.post("for the next visit")
    rest = await bo.ranked(2, first.cursor)
    assert {p.text for p in first.posts + rest.posts} == {"golf today", "chess today", "golf again"}
    assert rest.cursor is None and rest.posts[0].score <= first.posts[1].score
    assert [p.id for p in (await bo.ranked(2, again=True)).posts] == [p.id for p in first.posts]
    assert [p.text for p in (await bo.ranked()).posts] == ["for the next visit"]
    assert (await bo.ranked()).posts == []
    with pytest.raises(InvalidInputError, match="earlier visit"):
        await bo.ranked(2, first.cursor)


async def test_a_long_absence_is_bounded_and_said(town, monkeypatch):
    monkeypatch.setattr(visits, "MAX_RANKED", 5)
    monkeypatch.setattr(reader, "MAX_PAGE", 4)
    for module in inbox, reader:
        monkeypatch.setattr(module, "KEPT", 8)
    ana, bo = await town.people("ana", "bo")
    await follows(bo, ana)
    liked = await ana.post("liked")
    await bo.sync()
    await bo.repost(liked)
    ids = await ana.post_many(f"post {i}" for i in range(30))
    page = await bo.ranked(4)
    page.posts.extend((await bo.ranked(4, page.cursor)).posts)
    assert {post.id for post in page.posts} == set(ids[-5:])
    assert "newest 5 posts" in page.notices[0]
    assert [post.id for post in (await bo.read(liked, *ids)).posts] == [liked, *ids[-8:]]
