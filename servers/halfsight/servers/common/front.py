"""The part of `sp` and `alice` that knows accounts."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from halfsight.servers.common import receipts
from halfsight.servers.common.accounts.service import AccountServicer
from halfsight.servers.common.call import Call
from halfsight.servers.common.ledger.front import FrontLedger
from halfsight.servers.common.limits import Rate
from halfsight.servers.common.node import Node
from halfsight.servers.common.side import Side
from halfsight.wire.rights import Right
from halfsight.wire.signed import open_request
from halfsight.wire.v1.access_pb2 import SignedRequest
from halfsight.wire.v1.accounts_pb2_grpc import add_AccountServiceServicer_to_server

__all__ = ["Call", "Front"]


class Front(Side[FrontLedger]):
    def _mount(self, node: Node[Any], version: int) -> FrontLedger:
        access = self.register.access
        self._rate = Rate("calls from one key", access.calls_per_second, access.burst_seconds)
        ledger = FrontLedger(self.db, version, self.profile.job, node.back, access)
        node.add(add_AccountServiceServicer_to_server, AccountServicer(self))

        async def follow() -> None:
            await node.started.wait()  # by then the role has added its hooks
            await ledger.follow()

        node.spawn(follow())
        return ledger

    async def authenticate(
        self, request: SignedRequest, purpose: str, need: Right | None = Right.NONE
    ) -> Call:
        """The call, if an account with these rights signed it for this purpose.

        With None for the rights, the signer need have no account.
        """
        request.envelope.ClearField("note")
        verified = open_request(self.profile, request)
        self._rate.take(verified.signer)
        await self.ledger.ready()
        return await self._identify(verified, purpose, need)

    async def once(
        self, call: Call, work: Callable[[sa.Connection], bytes], *, scrub: bool = False
    ) -> bytes:
        """Write to this server alone. A retry changes nothing, and gets the same reply."""

        def write(conn: sa.Connection) -> bytes:
            if (reply := receipts.find(conn, call)) is None:
                self.register.identify(conn, call, Right.NONE)  # it may have just been deleted
                receipts.keep(conn, call, reply := work(conn))
            return reply

        with self.ledger.waiting([call]):
            return await self.db.write(write, scrub=scrub)
