"""One server's register of accounts: who a signer is, and what they may do."""

from collections.abc import Callable

import sqlalchemy as sa
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from halfsight.crypto.keys import KEY_BYTES, PublicKeys
from halfsight.errors import AuthenticationError, DeniedError, ProtocolError
from halfsight.servers.common import spending, tables
from halfsight.servers.common.accounts import members
from halfsight.servers.common.call import Call, Member
from halfsight.servers.common.ledger.records import Record
from halfsight.servers.common.limits import Access
from halfsight.servers.common.storage import upsert
from halfsight.wire.grants import open_admission, open_grant
from halfsight.wire.names import MAX_NAME_BYTES
from halfsight.wire.profile import JobProfile
from halfsight.wire.rights import Right
from halfsight.wire.signed import Verified, parse
from halfsight.wire.v1.accounts_pb2 import AccountRecord

ACCOUNT = "account"
DeletionHook = Callable[[sa.Connection, bytes], None]
ResetHook = Callable[[sa.Connection, Member], None]


class Register:
    """Accounts are whole records in the ledger, so either server can rebuild the other's.

    The name in a record is encrypted under `name_key`, which only the front server has.
    """

    def __init__(self, profile: JobProfile, access: Access, name_key: bytes | None) -> None:
        self.profile = profile
        self.access = access
        self.deletion_hooks: list[DeletionHook] = [spending.forget]
        self.reset_hooks: list[ResetHook] = []
        self._names = AESSIV(name_key) if name_key else None

    def find(self, conn: sa.Connection, signer: bytes) -> Member | None:
        if signer == self.profile.admin_key:
            return _unregistered(signer, Right.ADMIN)
        return members.by_key(conn, signer)

    def identify(self, conn: sa.Connection, request: Verified, need: Right | None) -> Call:
        return admit(request, self.find(conn, request.signer), need)

    def hide(self, account: bytes, name: str) -> bytes:
        assert self._names, "only the front server knows names"
        return self._names.encrypt(name.encode().ljust(MAX_NAME_BYTES, b"\0"), [account])

    def index(self, conn: sa.Connection, record: Record) -> None:
        """Follow a change in the ledger. Rights come from the admin's signature, never a peer."""
        if not record.live:
            for hook in self.deletion_hooks:
                hook(conn, record.key)
            conn.execute(tables.members.delete().where(tables.members.c.id == record.key))
            return
        account = parse(AccountRecord, record.public)
        keys = PublicKeys.from_bytes(account.admission.keys)
        grant = open_admission(self.profile, account.admission)
        named = {grant.account if grant and grant.account else members.account_id(keys.signing)}
        if account.HasField("rights"):
            grant = open_grant(self.profile, account.rights)
            named.add(grant.account)
        if named != {record.key}:
            raise ProtocolError("an account's record holds another account's keys or rights")
        name = self._names.decrypt(account.hidden_name, [record.key]) if self._names else b""
        row = {
            "id": record.key,
            "name": name.rstrip(b"\0").decode(),
            "signing": keys.signing,
            "sealing": keys.sealing,
            "rights": grant.rights if grant else int(self.access.uninvited_rights),
            "budget": grant.budget if grant else self.access.open_budget,
            "revoked": account.revoked,
            "revision": account.revision,
        }
        before = members.by_id(conn, record.key) if account.revision else None
        upsert(conn, tables.members, [row])
        if before and before.keys != keys and (member := members.by_id(conn, record.key)):
            for reset_hook in self.reset_hooks:
                reset_hook(conn, member)


def admit(request: Verified, member: Member | None, need: Right | None) -> Call:
    """The call, if its signer has the rights needed. If they are None, any signer will do."""
    call = Call(**{**vars(request), "account": member or _unregistered(request.signer)})
    if need is None:
        return call
    if member is None:
        raise AuthenticationError(
            "no account here has this key: it was never registered, or was deleted or reset"
        )
    if member.revoked:
        raise DeniedError("this account has been revoked; ask the admin")
    call.require(need)
    return call


def _unregistered(signer: bytes, rights: Right = Right.NONE) -> Member:
    return Member(members.account_id(signer), "", PublicKeys(signer, bytes(KEY_BYTES)), rights)
