"""Reading a timeline, and the eight features that the SP attaches to every post it delivers.

A post is stored once, and a timeline is a merge of the followees' entries made when it is read.
Seven of the features depend on the author and not on the post, so they cost one query a page.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache, partial
from typing import Any

import sqlalchemy as sa

from halfsight.errors import LimitError
from halfsight.feed.features import social_features
from halfsight.servers.sp.people import Person, has_removal, head
from halfsight.servers.sp.tables import entries, follows, mentions, people, posts, wrapped_keys
from halfsight.wire.network import MAX_PAGE
from halfsight.wire.v1 import network_pb2 as pb

Annotator = Callable[[Sequence[bytes]], Awaitable[Sequence[bytes]]]
"""Turns what publishers attached to a page's posts into what their reader gets."""

_PAGE_BYTES = 2 * 2**20
_ME: sa.BindParameter[int] = sa.bindparam("me")


def _select_entries(newest_first: bool) -> sa.Executable:
    order = sa.desc if newest_first else sa.asc
    source, own = follows.alias("source"), entries.alias("own")
    reads_author = sa.exists().where(
        source.c.follower == _ME,
        source.c.followee == entries.c.author,
        source.c.first_epoch <= entries.c.epoch,
    )
    # The merge runs on an index alone. Only the page's own rows are then read.
    merged = (
        sa.select(entries.c.position)
        .join_from(follows, entries, entries.c.actor == follows.c.followee)
        .where(
            follows.c.follower == _ME,
            follows.c.first_epoch.is_not(None),
            entries.c.position > sa.bindparam("after"),
            entries.c.position < sa.bindparam("before"),
            sa.case(
                (entries.c.author == entries.c.actor, follows.c.first_epoch <= entries.c.epoch),
                else_=reads_author,
            ),
        )
        .order_by(order(entries.c.position))
        .limit(sa.bindparam("limit"))
        .correlate(None)
    )
    reposted = sa.exists().where(own.c.post == posts.c.position, own.c.actor == _ME)
    # A training sample's features must not count the reader's own repost of it.
    by_others = sa.case(
        ((posts.c.reposts > 0) & reposted, posts.c.reposts - 1), else_=posts.c.reposts
    )
    return (
        sa.select(
            *entries.c["position", "actor", "author", "epoch", "signature", "deleted"],
            *posts.c["id", "time_ms", "sealed", "attachment"],
            by_others,
        )
        .outerjoin_from(entries, posts, posts.c.position == entries.c.post)
        .where(entries.c.position.in_(merged))
        .order_by(order(entries.c.position))
    )


def _select_standing() -> sa.Executable:
    theirs, mine = follows.alias("theirs"), follows.alias("mine")
    approved = theirs.c.follower == people.c.number, theirs.c.first_epoch.is_not(None)
    also_mine = sa.exists().where(
        mine.c.follower == _ME,
        mine.c.followee == theirs.c.followee,
        mine.c.first_epoch.is_not(None),
    )
    shared = sa.select(sa.func.count()).select_from(theirs).where(*approved, also_mine)
    mark = sa.select(mine.c.mark).where(mine.c.follower == _ME, mine.c.followee == people.c.number)
    by_reader = sa.select(sa.func.count()).where(
        mentions.c.target == people.c.number, mentions.c.author == _ME
    )
    return sa.select(
        *people.c["number", "name", "public_keys", "followees", "followers", "mentioned", "posts"],
        mark.scalar_subquery().label("mark"),
        shared.scalar_subquery().label("shared"),
        by_reader.scalar_subquery().label("by_reader"),
        sa.exists().where(*approved, theirs.c.followee == _ME).label("friends"),
    ).where(people.c.number.in_(sa.bindparam("numbers", expanding=True)))


_ENTRIES = {newest_first: _select_entries(newest_first) for newest_first in (False, True)}
_STANDING = _select_standing()
_KEYS = sa.select(*wrapped_keys.c["author", "epoch", "wrapped"]).where(
    wrapped_keys.c.follower == _ME,
    wrapped_keys.c.author.in_(sa.bindparam("authors", expanding=True)),
    wrapped_keys.c.epoch.between(sa.bindparam("low"), sa.bindparam("high")),
)


def read(conn: sa.Connection, me: Person, query: pb.TimelineQuery) -> pb.TimelinePage:
    """One page. Each delivery's `attached` still holds what its publisher attached."""
    if not 1 <= query.limit <= MAX_PAGE:
        raise LimitError(f"a page holds from 1 to {MAX_PAGE:,} posts, not {query.limit:,}")
    page = pb.TimelinePage(head=head(conn), following_version=me.following_version)
    page.forgot = bool(query.last_removal) and not has_removal(conn, me, query.last_removal)
    end = page.head + 1
    bounds = {"after": min(query.after, end), "before": min(query.before or end, end)}
    arguments = {"me": me.number, "limit": query.limit + 1, **bounds}
    found = conn.execute(_ENTRIES[query.newest_first], arguments).all()
    rows = _fitting(found[: query.limit])
    if len(rows) < len(found):
        page.next = rows[-1].position
    if rows:
        _fill(conn, me, page, rows)
    return page


def _fitting(rows: Sequence[Any]) -> Sequence[Any]:
    size = 0
    for taken, (*_, sealed, attachment, _) in enumerate(rows):
        if size > _PAGE_BYTES:
            return rows[:taken]
        size += len(sealed) + len(attachment) if sealed else 0
    return rows


def _fill(conn: sa.Connection, me: Person, page: pb.TimelinePage, rows: Sequence[Any]) -> None:
    numbers = list({number for row in rows for number in row[1:3]})
    names, features = {}, {}
    for account in conn.execute(_STANDING, {"me": me.number, "numbers": numbers}):
        page.accounts.add(name=account.name, keys=account.public_keys, mark=account.mark)
        names[account.number] = account.name
        features[account.number] = cache(partial(_features, me, account))

    needed = set()
    deliver = page.deliveries.add
    for at, actor, author, epoch, signature, deleted, post, time_ms, sealed, extra, reposts in rows:
        if deleted:
            page.deleted.append(deleted)
            continue
        needed.add((author, epoch))
        delivery = deliver(
            position=at,
            id=post,
            author=names[author],
            epoch=epoch,
            time_ms=time_ms,
            sealed=sealed,
            features=features[author](reposts),
            attached=extra,
        )
        if signature:
            delivery.reposter, delivery.repost_signature = names[actor], signature

    epochs = [epoch for _, epoch in needed] or [0]
    arguments = {"me": me.number, "authors": numbers, "low": min(epochs), "high": max(epochs)}
    for author, epoch, wrapped in conn.execute(_KEYS, arguments):
        if (author, epoch) in needed:
            page.keys.add(author=names[author], epoch=epoch, wrapped=wrapped)


def _features(me: Person, author: Any, reposts: int) -> bytes:
    return social_features(
        shared_followees=author.shared,
        reader_followees=me.followees,
        publisher_followees=author.followees,
        publisher_followers=author.followers,
        mentions_by_reader=author.by_reader,
        friends=bool(author.friends),
        reposts_by_others=reposts,
        publisher_mentions=author.mentioned,
        publisher_posts=author.posts,
    )


def readers_since(conn: sa.Connection, position: int) -> set[bytes]:
    """The accounts whose timelines may have grown past this position."""
    actors = sa.select(entries.c.actor).where(entries.c.position > position)
    readers = (
        sa.select(people.c.account)
        .join_from(follows, people, people.c.number == follows.c.follower)
        .where(follows.c.followee.in_(actors))
    )
    return set(conn.scalars(readers))
