"""One actor. It has its role's identity, and a session of its own with its twin and the dealer."""

import asyncio
import copy
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from halfsight.errors import HalfsightError, UnavailableError
from halfsight.mpc.party import Party
from halfsight.servers.cluster.rays import node_address
from halfsight.servers.common import metrics
from halfsight.servers.common.config import Config
from halfsight.servers.common.home import Home
from halfsight.servers.common.logs import configure_logs
from halfsight.servers.common.node import Node
from halfsight.servers.common.sessions import Sessions
from halfsight.wire.link import Meter
from halfsight.wire.profile import Role
from halfsight.wire.status import encode_error

log = logging.getLogger(__name__)

_SESSION = "worker"


@dataclass
class Outcome:
    """A call's result or error, with the worker's running totals."""

    value: Any = field(repr=False)
    error: tuple[str, str] | None
    rounds: int
    meters: dict[Role, Meter]


class Worker:
    """Holds one object, `make(party)`, for one session. Jobs are that object's methods."""

    def __init__(self, folder: Path, config: Config, make: Callable[[Party], object]) -> None:
        configure_logs(config.role, config.log_level)
        threadpool_limits(1)
        self._folder = folder
        self._config = config
        self._make = make
        self._node: Node[Config] | None = None
        self._sessions: Sessions[Party] | None = None
        self._joined: asyncio.Future[tuple[Party, object]] | None = None
        self._rounds = 0

    async def call(self, method: str, *arguments: object) -> Outcome:
        value, failure = None, None
        try:
            value = await getattr(self, method)(*arguments)
        except Exception as error:
            log.warning("job failed", exc_info=not isinstance(error, HalfsightError))
            failure = encode_error(error)
        return Outcome(value, failure, self._rounds, copy.deepcopy(dict(metrics.METERS)))

    async def ping(self) -> None:
        """Returns once the worker is running."""

    async def listen(self, port: int) -> str:
        """On the back: await a new session, at the address returned."""
        self._joined = asyncio.get_running_loop().create_future()
        if self._node is None:
            with socket.create_server((node_address(), port)) as probe:
                address = "{}:{}".format(*probe.getsockname())
            node = self._new_node(listen=address)
            node.on_session(_SESSION, self._stay)
            await node.listener.start()
            self._node = node
        return self._node.config.listen

    async def dial(self, twin: str) -> None:
        """On the front: begin a new session with the twin."""
        if self._node and self._sessions:
            self._sessions.drop()
            await self._node.cancel_tasks()
            await self._node.board.close()
        self._joined = asyncio.get_running_loop().create_future()
        self._node = self._new_node(routes=self._config.routes | {self._config.role.job.back: twin})
        self._sessions = self._node.sessions(_SESSION, on_new=self._begin)
        async with self._sessions.hold():
            pass

    async def run(self, job: Callable[..., Awaitable[object]], *arguments: object) -> object:
        assert self._joined is not None
        party, state = await self._joined
        before = party.rounds
        turn: AbstractAsyncContextManager[object]
        turn = self._sessions.hold() if self._sessions else nullcontext()
        async with turn:
            result = await job(state, *arguments)
        self._rounds += party.rounds - before
        return result

    def _new_node(self, **changes: object) -> Node[Config]:
        config = self._config.model_copy(update=changes)
        return Node(Home(self._folder, config), config)

    async def _begin(self, party: Party) -> None:
        assert self._joined is not None
        if self._joined.done():  # What the old session held is gone, and only the server has it.
            raise UnavailableError("a worker lost its session; try again")
        self._joined.set_result((party, self._make(party)))

    async def _stay(self, party: Party) -> None:
        await self._begin(party)
        await asyncio.Event().wait()
