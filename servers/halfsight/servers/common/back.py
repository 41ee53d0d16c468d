"""The part of `ws` and `bob` that knows accounts, and takes no request on the front's word."""

from typing import Any

from halfsight.servers.common.accounts.plans import AccountPlans
from halfsight.servers.common.call import Call
from halfsight.servers.common.ledger.back import BackLedger
from halfsight.servers.common.node import Node
from halfsight.servers.common.side import Side
from halfsight.wire.rights import Right
from halfsight.wire.signed import Verified, open_envelope, unseal_envelope
from halfsight.wire.v1.access_pb2 import Envelope
from halfsight.wire.v1.ledger_pb2_grpc import add_LedgerServiceServicer_to_server

__all__ = ["Back", "Call"]


class Back(Side[BackLedger]):
    def _mount(self, node: Node[Any], version: int) -> BackLedger:
        self._keys = node.envelope_keys
        ledger = BackLedger(self.db, version, self.register, self._verify)
        plans = AccountPlans(self.register)
        ledger.accept("account.register", plans.admit, None)
        ledger.accept("account.delete", plans.delete, None)
        ledger.accept("account.revoke", plans.revoke, Right.ADMIN)
        ledger.accept("account.rights", plans.set_rights, Right.ADMIN)
        node.add(add_LedgerServiceServicer_to_server, ledger)
        return ledger

    async def authenticate(
        self, envelope: Envelope, purpose: str, need: Right = Right.NONE
    ) -> Call:
        """The call, if an account with these rights signed it for this purpose."""
        verified = self._verify(envelope)
        await self.ledger.ready()
        return await self._identify(verified, purpose, need)

    def _verify(self, envelope: Envelope) -> Verified:
        return open_envelope(self.profile, envelope, unseal_envelope(self._keys, envelope))
