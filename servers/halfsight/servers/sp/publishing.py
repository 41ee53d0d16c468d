"""Posts and reposts, and their removal. Each function runs inside its caller's transaction."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from halfsight.crypto.posts import ID_BYTES, SEALED_SIZES, SIGNATURE_BYTES
from halfsight.errors import ConflictError, InvalidInputError, LimitError, NotFoundError
from halfsight.servers.common.storage import batches, upsert_tuples
from halfsight.servers.sp.graph import use_epoch
from halfsight.servers.sp.people import Person, check_batch, count, has_removal, take_positions
from halfsight.servers.sp.tables import entries, follows, mentions, people, posts, removals
from halfsight.wire.network import MAX_ATTACHMENT_BYTES, MAX_MENTIONS, MAX_TIME_MS
from halfsight.wire.v1 import network_pb2 as pb

_BY_ID = sa.select(posts.c.id, posts.c.position, posts.c.author, posts.c.epoch).where(
    posts.c.id.in_(sa.bindparam("ids", expanding=True))
)
_READABLE = _BY_ID.join_from(posts, follows, follows.c.followee == posts.c.author).where(
    follows.c.follower == sa.bindparam("me"), follows.c.first_epoch <= posts.c.epoch
)
_REPOSTED = _BY_ID.join_from(posts, entries, entries.c.post == posts.c.position).where(
    entries.c.actor == sa.bindparam("me"), entries.c.author != entries.c.actor
)
_OWN = _BY_ID.where(posts.c.author == sa.bindparam("me"))
_NUMBERS = sa.select(people.c.name, people.c.number).where(
    people.c.name.in_(sa.bindparam("names", expanding=True))
)


class _Entry(NamedTuple):
    position: int
    actor: int
    author: int
    epoch: int
    post: int | None = None
    signature: bytes | None = None
    deleted: bytes | None = None


def publish(conn: sa.Connection, me: Person, publication: pb.Publication) -> None:
    check_batch(publication.posts, "posts")
    for post in publication.posts:
        _check(post)
    use_epoch(conn, me, epoch := publication.epoch)
    ids = [post.id for post in publication.posts]
    if len(set(ids)) != len(ids) or conn.execute(_BY_ID, {"ids": ids}).first():
        raise ConflictError("a post with that id already exists")

    placed = list(zip(take_positions(conn, len(ids)), publication.posts, strict=True))
    upsert_tuples(
        conn,
        posts,
        [
            (at, post.id, me.number, epoch, post.time_ms, 0, post.sealed, post.attachment)
            for at, post in placed
        ],
    )
    upsert_tuples(conn, entries, [_Entry(at, me.number, me.number, epoch, at) for at, _ in placed])
    count(conn, people.c.posts, [me.number] * len(ids), +1)
    _mention(
        conn, me, [(at, name) for at, post in placed for name in set(post.mentions) - {me.name}]
    )


def _check(post: pb.NewPost) -> None:
    if len(post.id) != ID_BYTES or len(post.sealed) not in SEALED_SIZES:
        raise InvalidInputError(f"a post needs an id of {ID_BYTES} bytes, and a standard size")
    if not 0 <= post.time_ms <= MAX_TIME_MS:
        raise InvalidInputError("a post's time must lie between the years 1970 and 9999")
    if len(post.mentions) > MAX_MENTIONS or len(post.attachment) > MAX_ATTACHMENT_BYTES:
        raise LimitError(
            f"a post's limits are {MAX_MENTIONS} mentions and an attachment of "
            f"{MAX_ATTACHMENT_BYTES:,} bytes"
        )


def _mention(conn: sa.Connection, me: Person, named: Sequence[tuple[int, str]]) -> None:
    numbers: dict[str, int] = {}
    for names in batches(list({name for _, name in named})):
        numbers.update(conn.execute(_NUMBERS, {"names": names}).all())
    rows = [(post, numbers[name], me.number) for post, name in named if name in numbers]
    upsert_tuples(conn, mentions, rows)
    count(conn, people.c.mentioned, (target for _, target, _ in rows), +1)


def delete(conn: sa.Connection, me: Person, request: pb.PostIds) -> None:
    """Remove posts with their reposts and mentions, and leave word for devices that hold them."""
    if not _take_serial(conn, me, request):
        return
    own = _all(conn, _OWN, me, request.ids, None if request.if_present else "you have no post")
    _remove(conn, me, [post.position for post in own])
    placed = zip(take_positions(conn, len(own)), own, strict=True)
    notices = [_Entry(at, me.number, me.number, post.epoch, deleted=post.id) for at, post in placed]
    upsert_tuples(conn, entries, notices)


def repost(conn: sa.Connection, me: Person, request: pb.Reposts) -> None:
    """Point at posts that the caller may read. Reposting again changes nothing."""
    signatures = {pointer.id: pointer.signature for pointer in request.pointers}
    if any(len(signature) != SIGNATURE_BYTES for signature in signatures.values()):
        raise InvalidInputError(f"a repost needs a signature of {SIGNATURE_BYTES} bytes")
    ids = list(signatures)
    readable = _all(conn, _READABLE, me, ids, "your timeline no longer has the post")
    done = set(conn.scalars(_REPOSTED, {"ids": ids, "me": me.number}))
    new = [post for post in readable if post.id not in done]
    pointers = [
        _Entry(at, me.number, post.author, post.epoch, post.position, signatures[post.id])
        for at, post in zip(take_positions(conn, len(new)), new, strict=True)
    ]
    upsert_tuples(conn, entries, pointers)
    count(conn, posts.c.reposts, (post.position for post in new), +1)


def undo_reposts(conn: sa.Connection, me: Person, request: pb.PostIds) -> None:
    if not _take_serial(conn, me, request):
        return
    missing = None if request.if_present else "you have not reposted"
    reposted = _all(conn, _REPOSTED, me, request.ids, missing)
    _unrepost(conn, me, [post.position for post in reposted])


def erase(conn: sa.Connection, me: Person) -> None:
    """Remove all that an account published or reposted, and every mention of it."""
    reposted = sa.select(entries.c.post).where(
        entries.c.actor == me.number, entries.c.author != me.number
    )
    for batch in batches(conn.scalars(reposted).all()):
        _unrepost(conn, me, batch)
    own = sa.select(posts.c.position).where(posts.c.author == me.number)
    for batch in batches(conn.scalars(own).all()):
        _remove(conn, me, batch)
    conn.execute(entries.delete().where(entries.c.actor == me.number))
    conn.execute(mentions.delete().where(mentions.c.target == me.number))
    conn.execute(removals.delete().where(removals.c.person == me.number))


def _take_serial(conn: sa.Connection, me: Person, request: pb.PostIds) -> bool:
    """Whether this removal is new. It must come after the same device's earlier ones."""
    if request.serial <= 0:
        raise InvalidInputError("a removal needs a serial number above 0")
    if request.previous and not has_removal(conn, me, request.previous):
        raise ConflictError("the SP has forgotten this device's earlier removals; repeat them")
    if has_removal(conn, me, request.serial):
        return False
    upsert_tuples(conn, removals, [(me.number, request.serial)])
    return True


def _remove(conn: sa.Connection, me: Person, positions: Sequence[int]) -> None:
    unmention = mentions.delete().where(mentions.c.post.in_(positions))
    count(conn, people.c.mentioned, conn.scalars(unmention.returning(mentions.c.target)).all(), -1)
    conn.execute(entries.delete().where(entries.c.post.in_(positions)))
    conn.execute(posts.delete().where(posts.c.position.in_(positions)))
    count(conn, people.c.posts, [me.number] * len(positions), -1)


def _unrepost(conn: sa.Connection, me: Person, positions: Sequence[int]) -> None:
    mine = entries.delete().where(
        entries.c.post == sa.bindparam("at"), entries.c.actor == me.number
    )
    if positions:
        conn.execute(mine, [{"at": position} for position in positions])
    count(conn, posts.c.reposts, positions, -1)


def _all(
    conn: sa.Connection,
    select: sa.Executable,
    me: Person,
    ids: Sequence[bytes],
    missing: str | None,
) -> list[Any]:
    """The selected row of each distinct id, in order. With `missing`, all must have one."""
    check_batch(ids, "posts")
    found = {row.id: row for row in conn.execute(select, {"ids": list(ids), "me": me.number})}
    for post_id in ids:
        if missing and post_id not in found:
            raise NotFoundError(f"{missing} {post_id[:ID_BYTES].hex()}")
    return [found[post_id] for post_id in dict.fromkeys(ids) if post_id in found]
