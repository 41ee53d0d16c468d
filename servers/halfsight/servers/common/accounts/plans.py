"""The ledger writes that change accounts. Both servers run each one, on their own register."""

import time

import sqlalchemy as sa

from halfsight.crypto.keys import PublicKeys
from halfsight.crypto.sealing import seal
from halfsight.errors import ConflictError, DeniedError, InvalidInputError, NotFoundError
from halfsight.servers.common.accounts.register import ACCOUNT, Register
from halfsight.servers.common.call import Call
from halfsight.servers.common.ledger import records
from halfsight.servers.common.ledger.records import Change, Delete, DeleteOwned, Put
from halfsight.wire.grants import open_admission, open_grant
from halfsight.wire.rights import Right
from halfsight.wire.signed import parse
from halfsight.wire.v1.accounts_pb2 import AccountRecord, Admission, Grant, SignedGrant

_TICKET = "ticket"


class AccountPlans:
    def __init__(self, register: Register) -> None:
        self._register = register

    def admit(self, conn: sa.Connection, call: Call) -> list[Change]:
        """Register a new account, or give an existing one the keys of a new device."""
        admission, grant = self.read_admission(call)
        if self._register.find(conn, call.signer):
            raise ConflictError("these keys already belong to an account")
        changes: list[Change] = []
        if grant:
            if records.get(conn, _TICKET, grant.ticket):
                raise DeniedError("this invitation has been used; ask the admin for another")
            changes.append(Put(_TICKET, grant.ticket))
        if grant and grant.account:
            old = _amended(conn, grant)
            new = AccountRecord(
                admission=admission, hidden_name=old.hidden_name, revision=old.revision
            )
            return [*changes, _put(grant.account, new)]
        if records.get(conn, ACCOUNT, call.account.id):
            raise ConflictError("these keys were replaced by a reset; make new ones")
        new = AccountRecord(admission=admission, hidden_name=call.envelope.note)
        return [*changes, _put(call.account.id, new)]

    def read_admission(self, call: Call) -> tuple[Admission, Grant | None]:
        """The checks of `admit` that need no store."""
        admission = parse(Admission, call.shared)
        admission.DiscardUnknownFields()
        keys = PublicKeys.from_bytes(admission.keys)
        if keys.signing != call.signer:
            raise InvalidInputError("an account registers its own keys only")
        seal(keys.sealing, b"trial", b"")  # or whoever writes to this account would fail
        grant = open_admission(self._register.profile, admission)
        if grant:
            _check_current(grant)
        elif self._register.access.registration != "open":
            raise DeniedError("registration is by invitation; ask the admin for one")
        else:
            admission.ClearField("ticket_signature")
        return admission, grant

    def delete(self, conn: sa.Connection, call: Call) -> list[Change]:
        self._register.identify(conn, call, Right.ADMIN if call.shared else Right.NONE)
        account = call.shared or call.account.id
        _stored(conn, account)
        return [DeleteOwned(account), Delete(ACCOUNT, account)]

    def revoke(self, conn: sa.Connection, call: Call) -> list[Change]:
        account = _stored(conn, call.shared)
        account.revoked = True
        account.revision += 1
        return [_put(call.shared, account)]

    def set_rights(self, conn: sa.Connection, call: Call) -> list[Change]:
        signed = parse(SignedGrant, call.shared)
        grant = open_grant(self._register.profile, signed)
        _check_current(grant)
        account = _amended(conn, grant)
        account.rights.CopyFrom(signed)
        return [_put(grant.account, account)]


def _check_current(grant: Grant) -> None:
    if grant.expires < time.time():
        raise DeniedError("the invitation or grant has expired; ask the admin for another")


def _stored(conn: sa.Connection, account: bytes) -> AccountRecord:
    if record := records.get(conn, ACCOUNT, account):
        return parse(AccountRecord, record.public)
    raise NotFoundError("there is no such account")


def _amended(conn: sa.Connection, grant: Grant) -> AccountRecord:
    """The account that the grant names, at its next revision."""
    account = _stored(conn, grant.account)
    if account.revision != grant.revision:
        raise DeniedError("the account has changed since the admin signed this; ask them again")
    account.revision += 1
    return account


def _put(account: bytes, record: AccountRecord) -> Put:
    return Put(ACCOUNT, account, public=record.SerializeToString(deterministic=True))
