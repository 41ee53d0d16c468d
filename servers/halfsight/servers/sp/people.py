"""Accounts as the network knows them, their running counts, and the clock."""

import time
from collections import Counter
from collections.abc import Iterable, Sized
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

from halfsight.errors import DeniedError, LimitError
from halfsight.servers.common.call import Member
from halfsight.servers.common.storage import upsert
from halfsight.servers.sp.tables import clock, people, removals
from halfsight.wire.network import MAX_BATCH


class Person(NamedTuple):
    number: int
    name: str
    epoch: int = 0
    spent: bool = False
    following_version: int = 0
    followees: int = 0


_HEAD = sa.select(clock.c.position)
_PERSON = sa.select(*(people.c[name] for name in Person._fields)).where(
    people.c.account == sa.bindparam("account")
)
_REMOVAL = removals.select().where(
    removals.c.person == sa.bindparam("me"), removals.c.serial == sa.bindparam("serial")
)
# Numbers start at 1: nothing in any table belongs to this one.
_NEWCOMER = Person(number=0, name="")


def head(conn: sa.Connection) -> int:
    """The newest position."""
    return conn.scalar(_HEAD) or 0


def take_positions(conn: sa.Connection, count: int) -> range:
    """Positions keep up with the time, so that a store restored from a backup repeats none."""
    last = max(head(conn), time.time_ns() // 1000)
    upsert(conn, clock, [{"id": 1, "position": last + count}])
    return range(last + 1, last + count + 1)


def find(conn: sa.Connection, account: bytes) -> Person:
    """For reading: an account that has not used the network yet has no ties and no posts."""
    row = conn.execute(_PERSON, {"account": account}).first()
    return Person(*row) if row else _NEWCOMER


def enter(conn: sa.Connection, member: Member) -> Person:
    """For writing: the account's row, made on first use."""
    if (person := find(conn, member.id)).number:
        return person
    if not member.name:
        raise DeniedError("the admin key has no place in the network; register an account")
    number = (conn.scalar(sa.select(sa.func.max(people.c.number))) or 0) + 1
    row = {"account": member.id, "name": member.name, "public_keys": member.keys.to_bytes()}
    conn.execute(people.insert(), {"number": number, "spent": False, **row})
    return find(conn, member.id)


def has_removal(conn: sa.Connection, me: Person, serial: int) -> bool:
    return conn.execute(_REMOVAL, {"me": me.number, "serial": serial}).first() is not None


def update(conn: sa.Connection, me: Person, **values: object) -> None:
    conn.execute(people.update().where(people.c.number == me.number).values(values))


def count(conn: sa.Connection, column: sa.Column[int], keys: Iterable[int], sign: int) -> None:
    """Add `sign` to a column of the row with each primary key, as often as the key occurs."""
    if steps := [{"row": key, "step": sign * times} for key, times in Counter(keys).items()]:
        conn.execute(_add_to(column), steps)


@cache
def _add_to(column: sa.Column[int]) -> sa.Executable:
    (primary,) = column.table.primary_key
    row = column.table.update().where(primary == sa.bindparam("row"))
    return row.values({column: column + sa.bindparam("step")})


def check_batch(items: Sized, what: str) -> None:
    if len(items) > MAX_BATCH:
        raise LimitError(
            f"the call has {len(items):,} {what} and the limit is {MAX_BATCH:,}; "
            "send fewer at a time"
        )
