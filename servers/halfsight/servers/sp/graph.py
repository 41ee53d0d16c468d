"""Follows, their approval, and epochs. Each function runs inside its caller's transaction."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from halfsight.crypto.posts import VOUCHER_BYTES, WRAPPED_BYTES
from halfsight.errors import ConflictError, InvalidInputError, LimitError, NotFoundError
from halfsight.servers.common import accounts
from halfsight.servers.common.call import Member
from halfsight.servers.common.storage import upsert
from halfsight.servers.sp.people import Person, check_batch, count, enter, find, update
from halfsight.servers.sp.tables import follows, people, wrapped_keys
from halfsight.wire.network import MAX_FOLLOWERS, MAX_FOLLOWING
from halfsight.wire.v1 import network_pb2 as pb

Edge = tuple[int, int]  # follower, followee

_APPROVED = follows.c.first_epoch.is_not(None)
_TIE = sa.select(
    people.c.name, people.c.public_keys, follows.c.voucher, follows.c.mark, people.c.number
)
_FOLLOWING = _TIE.join_from(follows, people, follows.c.followee == people.c.number).where(
    follows.c.follower == sa.bindparam("me")
)
_AUDIENCE = _TIE.join_from(follows, people, follows.c.follower == people.c.number).where(
    follows.c.followee == sa.bindparam("me")
)
_FOLLOWERS, _WAITING = _AUDIENCE.where(_APPROVED), _AUDIENCE.where(~_APPROVED)
_EDGE = (follows.c.follower == sa.bindparam("a")) & (follows.c.followee == sa.bindparam("b"))
_HAS_EDGE = sa.select(follows.c.first_epoch).where(_EDGE)
_COUNT_FOLLOWING = sa.select(sa.func.count()).where(follows.c.follower == sa.bindparam("me"))
_COUNT_AUDIENCE = sa.select(sa.func.count()).where(follows.c.followee == sa.bindparam("me"))


def following(conn: sa.Connection, me: Person, only: pb.Names) -> pb.Ties:
    check_batch(only.names, "names")
    query = _FOLLOWING.where(people.c.name.in_(list(only.names))) if only.names else _FOLLOWING
    rows = conn.execute(query, {"me": me.number})
    ties = pb.Ties()
    for name, keys, voucher, mark, _ in rows:
        ties.ties.add(name=name, keys=keys, approved=bool(voucher), mark=mark)
    return ties


def audience(conn: sa.Connection, me: Person, query: pb.AudienceQuery) -> pb.Audience:
    found = pb.Audience(epoch=me.epoch, spent=me.spent)
    for wanted, ties in ((query.followers, _FOLLOWERS), (query.requests, _WAITING)):
        rows = conn.execute(ties, {"me": me.number}) if wanted else ()
        for name, keys, voucher, *_ in rows:
            found.ties.add(name=name, keys=keys, approved=bool(voucher), voucher=voucher)
    return found


def follow(conn: sa.Connection, me: Person, request: pb.Ties) -> None:
    """Ask to follow. Asking again only renews the mark."""
    check_batch(request.ties, "names")
    for tie in request.ties:
        other = enter(conn, accounts.by_name(conn, tie.name))
        if other.number == me.number:
            raise InvalidInputError("an account cannot follow itself")
        if len(tie.mark) != VOUCHER_BYTES:
            raise InvalidInputError(f"a follow needs a mark of {VOUCHER_BYTES} bytes")
        upsert(conn, follows, [{"follower": me.number, "followee": other.number, "mark": tie.mark}])
        if conn.execute(_COUNT_AUDIENCE, {"me": other.number}).scalar_one() > MAX_FOLLOWERS:
            raise LimitError(
                f"{other.name} is at the limit of {MAX_FOLLOWERS:,} followers and requests"
            )
    if conn.execute(_COUNT_FOLLOWING, {"me": me.number}).scalar_one() > MAX_FOLLOWING:
        raise LimitError(f"an account may follow up to {MAX_FOLLOWING:,} others; unfollow some")


def unfollow(conn: sa.Connection, me: Person, request: pb.Names) -> None:
    known = _numbers(conn, _FOLLOWING, me)
    edges = [(me.number, other) for other in _pick(known, request.names, "you do not follow")]
    _end(conn, edges)


def reject(conn: sa.Connection, me: Person, request: pb.Names) -> None:
    waiting = _numbers(conn, _WAITING, me)
    askers = _pick(waiting, request.names, "there is no waiting request from")
    _end(conn, [(asker, me.number) for asker in askers])


def approve(conn: sa.Connection, me: Person, approval: pb.Approval) -> None:
    use_epoch(conn, me, approval.epoch)
    waiting = _numbers(conn, _WAITING, me)
    names = [grant.follower for grant in approval.grants]
    if len(set(names)) != len(names):
        raise InvalidInputError("an approval names a follower twice")
    askers = _pick(waiting, names, "there is no waiting request from")
    _grant(conn, me, approval.epoch, askers, approval.grants, first_epoch=approval.epoch)
    _recount(conn, [(asker, me.number) for asker in askers], +1)


def use_epoch(conn: sa.Connection, me: Person, epoch: int) -> None:
    """Refuse any but the current epoch. An account that has none yet starts with this one."""
    if me.spent or epoch <= 0 or me.epoch not in (0, epoch):
        raise ConflictError("that is not the current epoch; try again under the current one")
    if not me.epoch:
        update(conn, me, epoch=epoch)


def start_epoch(conn: sa.Connection, me: Person, new: pb.NewEpoch) -> None:
    followers = _numbers(conn, _FOLLOWERS, me)
    kept = [grant.follower for grant in new.grants]
    if new.previous != me.epoch or sorted([*kept, *new.removed, *new.doubted]) != sorted(followers):
        raise ConflictError("the followers or the epoch changed meanwhile; try again")
    if new.epoch <= me.epoch:
        raise InvalidInputError("a new epoch needs a higher number than the last")
    _end(conn, [(followers[name], me.number) for name in new.removed])
    _suspend(conn, [(followers[name], me.number) for name in new.doubted])
    _grant(conn, me, new.epoch, [followers[name] for name in kept], new.grants)
    update(conn, me, epoch=new.epoch, spent=False)


def change_keys(conn: sa.Connection, member: Member) -> None:
    """After a key reset, every follow in either direction needs approving again."""
    me = find(conn, member.id)
    _suspend(conn, _edges(conn, me))
    update(conn, me, public_keys=member.keys.to_bytes(), spent=True)


def leave(conn: sa.Connection, me: Person) -> None:
    _end(conn, _edges(conn, me))


def _edges(conn: sa.Connection, me: Person) -> list[Edge]:
    outward = [(me.number, other) for other in _numbers(conn, _FOLLOWING, me).values()]
    return outward + [(other, me.number) for other in _numbers(conn, _AUDIENCE, me).values()]


def _numbers(conn: sa.Connection, ties: sa.Executable, me: Person) -> dict[str, int]:
    return {name: number for name, *_, number in conn.execute(ties, {"me": me.number})}


def _pick(known: dict[str, int], names: Collection[str], missing: str) -> list[int]:
    check_batch(names, "names")
    for name in names:
        if name not in known:
            raise NotFoundError(f"{missing} {name[:100]!r}")
    return [known[name] for name in dict.fromkeys(names)]


def _grant(
    conn: sa.Connection,
    me: Person,
    epoch: int,
    followers: Sequence[int],
    grants: Sequence[pb.KeyGrant],
    **approval: int,
) -> None:
    keys, vouchers = [], []
    for follower, grant in zip(followers, grants, strict=True):
        if (len(grant.wrapped), len(grant.voucher)) != (WRAPPED_BYTES, VOUCHER_BYTES):
            raise InvalidInputError("a wrapped key or its voucher has the wrong length")
        keys.append(
            {"follower": follower, "author": me.number, "epoch": epoch, "wrapped": grant.wrapped}
        )
        vouchers.append(
            {"follower": follower, "followee": me.number, "voucher": grant.voucher, **approval}
        )
    upsert(conn, wrapped_keys, keys)
    upsert(conn, follows, vouchers)


def _end(conn: sa.Connection, edges: Sequence[Edge]) -> None:
    _suspend(conn, edges)
    if edges:
        conn.execute(follows.delete().where(_EDGE), [{"a": a, "b": b} for a, b in edges])


def _suspend(conn: sa.Connection, edges: Sequence[Edge]) -> None:
    """Turn follows back into requests. The followers still hold keys, so those epochs are spent."""
    approved = [(a, b) for a, b in edges if conn.scalar(_HAS_EDGE, {"a": a, "b": b}) is not None]
    if not approved:
        return
    pairs = [{"a": a, "b": b} for a, b in approved]
    conn.execute(follows.update().where(_EDGE).values(first_epoch=None, voucher=None), pairs)
    theirs = (
        wrapped_keys.c.follower == sa.bindparam("a"),
        wrapped_keys.c.author == sa.bindparam("b"),
    )
    conn.execute(wrapped_keys.delete().where(*theirs), pairs)
    spend = people.update().where(people.c.number == sa.bindparam("b")).values(spent=True)
    conn.execute(spend, [{"b": followee} for followee in {b for _, b in approved}])
    _recount(conn, approved, -1)


def _recount(conn: sa.Connection, edges: Sequence[Edge], sign: int) -> None:
    count(conn, people.c.followees, (follower for follower, _ in edges), sign)
    count(conn, people.c.followers, (followee for _, followee in edges), sign)
    count(conn, people.c.following_version, (follower for follower, _ in edges), +1)
