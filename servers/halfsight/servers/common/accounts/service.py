"""The `AccountService` of both front servers."""

from typing import TYPE_CHECKING

import sqlalchemy as sa

from halfsight.errors import ConflictError, InvalidInputError
from halfsight.servers.common import spending
from halfsight.servers.common.accounts import members
from halfsight.servers.common.accounts.plans import AccountPlans
from halfsight.servers.common.call import Call, Member
from halfsight.servers.common.ledger import records
from halfsight.servers.common.ledger.records import Change
from halfsight.servers.common.limits import Rate
from halfsight.wire.names import decode_name
from halfsight.wire.rights import Right
from halfsight.wire.v1.access_pb2 import Done, SignedRequest
from halfsight.wire.v1.accounts_pb2 import AccountPage, AccountStatus, Contact, LostUpload

if TYPE_CHECKING:
    from halfsight.servers.common.front import Front

_PAGE = 1000
_MAX_LOST = 10_000


class AccountServicer:
    def __init__(self, front: "Front") -> None:
        self._front = front
        self._plans = AccountPlans(front.register)
        access = front.register.access
        self._uninvited = Rate(
            "open registrations", access.open_registrations_per_second, access.burst_seconds
        )

    async def Register(self, request: SignedRequest, context: object) -> Done:
        call = await self._front.authenticate(request, "account.register", None)
        name = decode_name(call.part)
        if call.account.name == name and not call.account.revoked:
            return Done()
        _, grant = self._plans.read_admission(call)
        if grant is None:
            self._uninvited.take()
        call.envelope.note = self._front.register.hide(call.account.id, name)

        def plan(conn: sa.Connection, call: Call) -> list[Change]:
            changes = self._plans.admit(conn, call)
            reset = members.by_id(conn, grant.account) if grant else None
            if reset and reset.name != name:
                raise InvalidInputError(f"this invitation is for the account {reset.name!r}")
            if not reset and members.is_taken(conn, name):
                raise ConflictError(f"the name {name!r} is taken; choose another")
            return changes

        await self._front.ledger.write([call], plan)
        return Done()

    async def GetStatus(self, request: SignedRequest, context: object) -> AccountStatus:
        call = await self._front.authenticate(request, "account.status")
        if call.part:
            call.require(Right.ADMIN)

        def read(conn: sa.Connection) -> AccountStatus:
            account = members.by_name(conn, decode_name(call.part)) if call.part else call.account
            status = _status(conn, account)
            lost, status.lost_count = records.lost(conn, account.id, _MAX_LOST)
            status.lost.extend(LostUpload(kind=record.kind, key=record.key) for record in lost)
            return status

        return await self._front.db.read(read)

    async def Lookup(self, request: SignedRequest, context: object) -> Contact:
        name = decode_name((await self._front.authenticate(request, "account.lookup")).part)
        return _contact(await self._front.db.read(lambda conn: members.by_name(conn, name)))

    async def Delete(self, request: SignedRequest, context: object) -> Done:
        # The plan checks the signer, so that a retry succeeds when the account has just gone.
        call = await self._front.authenticate(request, "account.delete", None)
        await self._front.ledger.write([call], self._plans.delete)
        return Done()

    async def List(self, request: SignedRequest, context: object) -> AccountPage:
        call = await self._front.authenticate(request, "account.list", Right.ADMIN)
        after = decode_name(call.part) if call.part else ""

        def read(conn: sa.Connection) -> AccountPage:
            return AccountPage(
                accounts=[_status(conn, m) for m in members.page(conn, after, _PAGE)]
            )

        return await self._front.db.read(read)

    async def Revoke(self, request: SignedRequest, context: object) -> Done:
        call = await self._front.authenticate(request, "account.revoke", Right.ADMIN)
        await self._front.ledger.write([call], self._plans.revoke)
        return Done()

    async def SetRights(self, request: SignedRequest, context: object) -> Done:
        call = await self._front.authenticate(request, "account.rights", Right.ADMIN)
        await self._front.ledger.write([call], self._plans.set_rights)
        return Done()


def _contact(member: Member) -> Contact:
    rights = Right.NONE if member.revoked else member.rights
    return Contact(name=member.name, id=member.id, keys=member.keys.to_bytes(), rights=rights)


def _status(conn: sa.Connection, member: Member) -> AccountStatus:
    status = AccountStatus(
        contact=_contact(member),
        budget=member.budget,
        spent=spending.spent(conn, member.id),
        revoked=member.revoked,
        revision=member.revision,
    )
    status.contact.rights = member.rights
    return status
