"""One account's way to a front server, and the client that both jobs build on."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

from halfsight.clients.account import Account
from halfsight.crypto.keys import PublicKeys
from halfsight.errors import BusyError, IntegrityError, UnavailableError
from halfsight.wire import channel
from halfsight.wire.grants import redeem
from halfsight.wire.names import account_name
from halfsight.wire.profile import Job, JobProfile, Profile
from halfsight.wire.rights import Right
from halfsight.wire.signed import Request, sign_request
from halfsight.wire.v1 import accounts_pb2 as pb
from halfsight.wire.v1.access_pb2 import SignedRequest
from halfsight.wire.v1.accounts_pb2_grpc import AccountServiceStub

T = TypeVar("T")

RETRY_SECONDS = 5.0
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2.0  # so that a patient client is back soon after a long outage


@dataclass(frozen=True)
class Contact:
    """Another account, as the front server describes it."""

    name: str
    id: bytes
    keys: PublicKeys
    rights: Right

    @classmethod
    def decode(cls, contact: pb.Contact) -> Self:
        rights = Right(contact.rights & ~Right.NONE)
        return cls(contact.name, contact.id, PublicKeys.from_bytes(contact.keys), rights)


@dataclass(frozen=True)
class AccountStatus(Contact):
    """`lost` gives the kind and key of uploads that a server's restore lost. Send them again."""

    budget: int
    spent: int
    revoked: bool
    revision: int
    lost: list[tuple[str, bytes]]
    lost_count: int

    @classmethod
    def of(cls, status: pb.AccountStatus) -> Self:
        return cls(
            **vars(Contact.decode(status.contact)),
            budget=status.budget,
            spent=status.spent,
            revoked=status.revoked,
            revision=status.revision,
            lost=[(upload.kind, upload.key) for upload in status.lost],
            lost_count=status.lost_count,
        )


class Connection:
    """Signs an account's requests and sends them. Many accounts may share one `server`."""

    def __init__(
        self,
        profile: JobProfile,
        account: Account,
        server: channel.Connection,
        retry_s: float = RETRY_SECONDS,
    ) -> None:
        if profile.protocol and account.protocol not in (None, profile.protocol):
            raise IntegrityError(
                f"{account.name!r} registered under the {account.protocol} protocol, and this "
                f"profile announces {profile.protocol}; an account never changes protocol"
            )
        self.profile = profile
        self.account = account
        self.server = server
        self.channel = server.channel
        self.retry_s = retry_s

    def sign(
        self,
        purpose: str,
        target: str = "",
        *,
        shared: bytes = b"",
        front: bytes = b"",
        back: bytes | None = None,
    ) -> Request:
        keys = self.account.keys
        return sign_request(
            self.profile, keys, purpose, target, shared=shared, front=front, back=back
        )

    async def call(self, method: Callable[[SignedRequest], Awaitable[T]], request: Request) -> T:
        return await self.retry(lambda: method(request.message))

    async def retry(self, send: Callable[[], Awaitable[T]]) -> T:
        """Send, and for `retry_s` send again if a server is busy or away.

        That is safe as long as `send` repeats the same signed requests.
        """
        give_up, pause = time.monotonic() + self.retry_s, _FIRST_PAUSE_SECONDS
        while True:
            try:
                async with self.calling():
                    return await send()
            except (BusyError, UnavailableError):
                if time.monotonic() + pause > give_up:
                    raise
            await asyncio.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def calling(self) -> AbstractAsyncContextManager[None]:
        """Wrap a stream on `channel`, so that it raises what the server raised."""
        return self.server.calling()


class Client:
    """What an account can do under either job."""

    job: ClassVar[Job]

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.account = connection.account
        self.profile = connection.profile
        self._accounts = AccountServiceStub(connection.channel)

    @classmethod
    @asynccontextmanager
    async def connect(
        cls,
        profile: Profile | JobProfile,
        account: Account,
        *,
        retry_s: float = RETRY_SECONDS,
        **options: Any,
    ) -> AsyncIterator[Self]:
        pinned = profile.job(cls.job) if isinstance(profile, Profile) else profile
        server = channel.Connection(pinned.front)
        try:
            client = cls(Connection(pinned, account, server, retry_s), **options)
            try:
                yield client
            finally:
                await client.close()
        finally:
            await server.close()

    def as_account(self, account: Account, **options: Any) -> Self:
        """A client for another account, which lasts as long as this one's channel."""
        own = self.connection
        return type(self)(Connection(own.profile, account, own.server, own.retry_s), **options)

    async def close(self) -> None:
        """Release what this client holds, apart from the channel."""

    async def register(self, invitation: str | None = None) -> None:
        """Join the deployment, or take over an account whose keys the admin has reset."""
        keys, name = self.account.keys.public, self.account.name.encode()
        admission = redeem(invitation, keys) if invitation else pb.Admission(keys=keys.to_bytes())
        shared = admission.SerializeToString()
        request = self.connection.sign("account.register", shared=shared, front=name, back=b"")
        await self.connection.call(self._accounts.Register, request)
        if self.profile.protocol:
            self.account.pin(self.profile.protocol)

    async def status(self) -> AccountStatus:
        request = self.connection.sign("account.status")
        return AccountStatus.of(await self.connection.call(self._accounts.GetStatus, request))

    async def lookup(self, name: str) -> Contact:
        request = self.connection.sign("account.lookup", front=account_name(name).encode())
        return Contact.decode(await self.connection.call(self._accounts.Lookup, request))

    async def delete_account(self) -> None:
        """Remove this account and all that it uploaded, from both servers."""
        request = self.connection.sign("account.delete", back=b"")
        await self.connection.call(self._accounts.Delete, request)
