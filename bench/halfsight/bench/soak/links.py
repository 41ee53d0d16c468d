"""Clients whose requests and replies get lost, and who send again until they are answered."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

from halfsight.clients.account import Account
from halfsight.clients.admin import invite
from halfsight.clients.connection import Client, Connection
from halfsight.deploy.local import Deployment
from halfsight.errors import BusyError, UnavailableError
from halfsight.wire import channel
from halfsight.wire.grants import MAX_BUDGET
from halfsight.wire.profile import Job
from halfsight.wire.rights import Right

C = TypeVar("C", bound=Client)

PATIENCE_S = 120.0
"""A call that gets no answer for this long fails the run."""


@dataclass
class Weather:
    """The chance that a request is lost, and that a reply is. Counts what calls ran into."""

    loss: float
    random: Random
    setbacks: Counter[str] = field(default_factory=Counter)
    last_outage: str = ""

    @asynccontextmanager
    async def crossing(self, server: channel.Connection) -> AsyncIterator[None]:
        self._lose("requests lost")
        try:
            async with server.calling():
                yield
        except BusyError:
            self.setbacks["busy"] += 1
            raise
        except UnavailableError as error:
            self.setbacks["unavailable"] += 1
            self.last_outage = str(error)
            raise
        self._lose("replies lost")

    def _lose(self, what: str) -> None:
        if self.random.random() < self.loss:
            self.setbacks[what] += 1
            raise UnavailableError("lost on purpose")


class Line:
    """One device's channel to a job's front server."""

    def __init__(
        self, deployment: Deployment, job: Job, weather: Weather, stack: AsyncExitStack
    ) -> None:
        self._deployed = deployment.profile
        self.profile = self._deployed.job(job)
        self.weather = weather
        self.server = channel.Connection(self.profile.front)
        self._admin = Account.admin(deployment.admin_key(job))
        self._stack = stack
        stack.push_async_callback(self.server.close)

    def admin(self) -> Connection:
        return _Weathered(self, self._admin)

    async def join(self, kind: type[C], name: str, rights: Right = Right.ENROL) -> C:
        """A client for a new account."""
        client = kind(_Weathered(self, Account.generate(name)))
        self._stack.push_async_callback(client.close)
        await client.register(
            invite(self._deployed, self._admin, kind.job, rights, budget=MAX_BUDGET)
        )
        return client


class _Weathered(Connection):
    def __init__(self, line: Line, account: Account) -> None:
        super().__init__(line.profile, account, line.server, PATIENCE_S)
        self._weather = line.weather

    @asynccontextmanager
    async def calling(self) -> AsyncIterator[None]:
        async with self._weather.crossing(self.server):
            yield
