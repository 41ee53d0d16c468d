"""Query budgets, which each server counts for itself.

Counts stay out of the ledger, so that a query costs no extra exchange and no flush. Whenever a
server has restarted, each takes the higher of the two counts.
"""

import time

import sqlalchemy as sa

from halfsight.errors import LimitError
from halfsight.servers.common.call import Call
from halfsight.servers.common.receipts import check_same
from halfsight.servers.common.storage import insert_new, upsert
from halfsight.servers.common.tables import charges, spending
from halfsight.wire.v1.ledger_pb2 import Charge, Spending, Spent

# One charge covers a request and two retries, as long as the ledger stands still. Once it has moved
# the answer may differ, which makes it a new query.
_USES = 3
_PAGE = 10_000

_CHARGE = charges.select().where(charges.c.id == sa.bindparam("id"))
_SPENT = sa.select(spending.c.queries).where(spending.c.account == sa.bindparam("account"))
_ADD = (
    spending.update()
    .where(spending.c.account == sa.bindparam("payer"))
    .values(queries=spending.c.queries + sa.bindparam("more"))
    .returning(spending.c.queries)
)


def spent(conn: sa.Connection, account: bytes) -> int:
    return conn.scalar(_SPENT, {"account": account}) or 0


def spend(conn: sa.Connection, call: Call, queries: int, version: int) -> None:
    """Every query waits for this, so a new request takes two statements. An error undoes them."""
    account = call.account
    charge = _charge(call.receipt, call.digest, account.id, 1, version)
    if not insert_new(conn, charges, charge):
        earlier = conn.execute(_CHARGE, {"id": call.receipt}).one()
        check_same(call, earlier.digest)
        paid = not earlier.uses or (earlier.version == version and earlier.uses < _USES)
        upsert(conn, charges, [charge | {"uses": earlier.uses + 1 if paid else 1}])
        if paid:
            return
    used = conn.scalar(_ADD, {"payer": account.id, "more": queries})
    if used is None:
        upsert(conn, spending, [{"account": account.id, "queries": (used := queries)}])
    if used > account.budget:
        raise LimitError(
            f"this account's budget of {account.budget:,} queries has "
            f"{max(0, account.budget - used + queries):,} left, and it asked for {queries:,}; "
            "ask the admin for more"
        )


def forget(conn: sa.Connection, account: bytes) -> None:
    for table in (spending, charges):
        conn.execute(table.delete().where(table.c.account == account))


def offer(conn: sa.Connection, after: bytes) -> Spending:
    """Run by the front server: its next page of counts, with the charges that may be under way."""
    query = spending.select().where(spending.c.account > after).order_by(spending.c.account)
    rows = conn.execute(query.limit(_PAGE)).all()
    offered = Spending(
        counts=[Spent(account=account, queries=queries) for account, queries in rows],
        after=after,
        through=rows[-1].account if len(rows) == _PAGE else b"",
    )
    recent = charges.select().where(_within(charges, offered)).order_by(charges.c.time.desc())
    for row in conn.execute(recent.limit(_PAGE)):
        offered.recent.append(Charge(id=row.id, digest=row.digest))
    return offered


def merge(conn: sa.Connection, theirs: Spending) -> Spending:
    """Raise our counts to theirs, and return those of ours that are higher."""
    ours = {
        row[0]: row[1] for row in conn.execute(spending.select().where(_within(spending, theirs)))
    }
    counts = {count.account: count.queries for count in theirs.counts}
    raised = [{"account": a, "queries": n} for a, n in counts.items() if n > ours.get(a, 0)]
    upsert(conn, spending, raised)
    known = set(conn.scalars(sa.select(charges.c.id))) if theirs.recent else set()
    unknown = (charge for charge in theirs.recent if charge.id not in known)
    upsert(conn, charges, [_charge(c.id, c.digest) for c in unknown])
    return Spending(
        counts=[Spent(account=a, queries=n) for a, n in ours.items() if n > counts.get(a, 0)],
        after=theirs.after,
        through=theirs.through,
    )


def _within(table: sa.Table, page: Spending) -> sa.ColumnElement[bool]:
    past = table.c.account > page.after
    return past & (table.c.account <= page.through) if page.through else past


def _charge(
    receipt: bytes, digest: bytes, account: bytes = b"", uses: int = 0, version: int = 0
) -> dict[str, object]:
    """With no uses, a request that the other server's count included before it arrived here."""
    row = {"id": receipt, "digest": digest, "account": account}
    return {**row, "uses": uses, "version": version, "time": int(time.time())}
