"""What the front and the back server of a pair have in common: a store and a register."""

import asyncio
import logging
import os
from functools import partial
from typing import Any, Generic, Self, TypeVar

import sqlalchemy as sa

from halfsight.errors import AuthenticationError, StorageError
from halfsight.servers.common import receipts, spending, tables
from halfsight.servers.common.accounts.register import (
    ACCOUNT,
    DeletionHook,
    Register,
    ResetHook,
    admit,
)
from halfsight.servers.common.call import Call, Member
from halfsight.servers.common.ledger.book import Book
from halfsight.servers.common.node import Node
from halfsight.servers.common.storage import Database, Schema
from halfsight.wire.profile import Role
from halfsight.wire.rights import Right
from halfsight.wire.signed import FRESH_SECONDS, Verified

log = logging.getLogger(__name__)

L = TypeVar("L", bound=Book)

_MAX_REMEMBERED = 50_000


class Side(Generic[L]):
    ledger: L

    def __init__(self, node: Node[Any], db: Database, version: int, name_key: bytes) -> None:
        self.db = db
        self.profile = node.profile
        self.register = Register(node.profile, node.config.access, name_key)
        self._remembered: dict[bytes, Member] = {}
        self.ledger = self._mount(node, version)
        self.ledger.on_record(ACCOUNT, self.register.index)
        self.ledger.watch(self._forget)
        node.spawn(self._prune())

    @classmethod
    async def open(cls, node: Node[Any], *schemas: Schema) -> Self:
        """Open the store of a node with an `AccessConfig`, and serve what both pairs share."""
        db = await Database.open(node.database_url, tables.SCHEMA, *schemas)
        try:
            head = await db.write(partial(_claim_head, node.role, node.profile.deployment))
        except BaseException:
            await db.close()
            raise
        return cls(node, db, *head)

    async def close(self) -> None:
        await self.db.close()

    def on_account_deleted(self, hook: DeletionHook) -> None:
        """Run `hook(conn, account_id)` in the transaction that deletes an account."""
        self.register.deletion_hooks.append(hook)

    def on_keys_reset(self, hook: ResetHook) -> None:
        """Run `hook(conn, member)` in the transaction that gives an account new keys."""
        self.register.reset_hooks.append(hook)

    async def spend(self, call: Call, queries: int) -> None:
        """Charge the account's budget, or raise `LimitError`."""
        charge = partial(spending.spend, call=call, queries=queries, version=self.ledger.version)
        await self.db.write(charge, flush=False)

    def _mount(self, node: Node[Any], version: int) -> L:
        """Make this side's ledger, and add its services to the node."""
        raise NotImplementedError

    async def _identify(self, request: Verified, purpose: str, need: Right | None) -> Call:
        if request.purpose != purpose:
            raise AuthenticationError(f"the request was not signed for {purpose}")
        remembered = self._remembered  # a write during the read discards this very dictionary
        member = remembered.get(request.signer)
        if member is None:
            member = await self.db.read(partial(self.register.find, signer=request.signer))
            if len(remembered) >= _MAX_REMEMBERED:
                remembered.clear()
            if member and not self.db.shared:
                remembered[request.signer] = member
        return admit(request, member, need)

    def _forget(self) -> None:
        self._remembered = {}

    async def _prune(self) -> None:
        while True:
            try:
                await self.db.write(receipts.prune, flush=False)
            except StorageError as error:
                log.warning("old receipts were not removed", extra={"cause": str(error)})
            await asyncio.sleep(FRESH_SECONDS / 10)


def _claim_head(role: Role, deployment: str, conn: sa.Connection) -> tuple[int, bytes]:
    holder = tables.check_holder(conn, role, deployment)
    if row := conn.execute(tables.head.select()).first():
        return row.version, row.name_key
    name_key = os.urandom(64) if role.is_front else b""
    conn.execute(
        tables.head.insert().values(holder=holder, name_key=name_key, version=0, pending=0)
    )
    return 0, name_key
