"""Managing the accounts of one job."""

from contextlib import AbstractAsyncContextManager
from typing import Any, Self

from halfsight.clients.account import Account
from halfsight.clients.connection import AccountStatus, Client
from halfsight.errors import InvalidInputError
from halfsight.wire.grants import draft_grant, sign_grant, write_invitation
from halfsight.wire.names import account_name
from halfsight.wire.profile import Job, JobProfile, Profile
from halfsight.wire.rights import Right
from halfsight.wire.v1.accounts_pb2 import Grant

INVITATION_DAYS = 7.0


def invite(
    profile: Profile,
    admin: Account,
    job: Job | str,
    rights: Right = Right.ENROL,
    *,
    budget: int = 0,
    days: float = INVITATION_DAYS,
) -> str:
    """An invitation for one account. It is a secret until used, and making it calls no server."""
    pinned = profile.job(Job(job))
    return write_invitation(pinned, admin.keys, draft_grant(pinned, rights, budget, days))


class AdminClient(Client):
    """An account with the admin right may list, revoke and remove. The rest takes the admin key."""

    @classmethod
    def connect(  # type: ignore[override]
        cls, profile: Profile, account: Account, *, job: Job | str, **options: Any
    ) -> AbstractAsyncContextManager[Self]:
        pinned: JobProfile = profile.job(Job(job))
        return super().connect(pinned, account, **options)

    async def accounts(self) -> list[AccountStatus]:
        """Every account, in order of name."""
        found: list[AccountStatus] = []
        while True:
            after = found[-1].name.encode() if found else b""
            request = self.connection.sign("account.list", front=after)
            page = await self.connection.call(self._accounts.List, request)
            if not page.accounts:
                return found
            found += map(AccountStatus.of, page.accounts)

    async def describe(self, name: str) -> AccountStatus:
        request = self.connection.sign("account.status", front=account_name(name).encode())
        return AccountStatus.of(await self.connection.call(self._accounts.GetStatus, request))

    async def revoke(self, name: str) -> None:
        """Refuse the account's keys from now on. Its name and uploads stay."""
        account = await self.describe(name)
        request = self.connection.sign("account.revoke", shared=account.id, back=b"")
        await self.connection.call(self._accounts.Revoke, request)

    async def remove(self, name: str) -> None:
        """Delete the account and all that it uploaded."""
        account = await self.describe(name)
        request = self.connection.sign("account.delete", shared=account.id, back=b"")
        await self.connection.call(self._accounts.Delete, request)

    async def set_rights(
        self, name: str, rights: Right | None = None, budget: int | None = None
    ) -> None:
        """Replace the rights, the budget or both. A budget includes the queries already made."""
        if rights is None and budget is None:
            raise InvalidInputError("give new rights, a new budget or both")
        grant = self._amendment(await self.describe(name), INVITATION_DAYS, rights, budget)
        signed = sign_grant(self.profile, self.account.keys, grant).SerializeToString()
        request = self.connection.sign("account.rights", shared=signed, back=b"")
        await self.connection.call(self._accounts.SetRights, request)

    async def reset_keys(self, name: str, *, days: float = INVITATION_DAYS) -> str:
        """Revoke a lost device's keys, and return an invitation that gives the account new ones."""
        account = await self.describe(name)
        grant = self._amendment(account, days)
        grant.revision += 1  # the revocation below
        invitation = write_invitation(self.profile, self.account.keys, grant)
        await self.revoke(name)
        return invitation

    def _amendment(
        self,
        account: AccountStatus,
        days: float,
        rights: Right | None = None,
        budget: int | None = None,
    ) -> Grant:
        rights = account.rights if rights is None else rights
        grant = draft_grant(
            self.profile, rights, account.budget if budget is None else budget, days
        )
        grant.account, grant.revision = account.id, account.revision
        return grant
