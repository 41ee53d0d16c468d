"""What the runtime hands to a role's own code."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable, Coroutine
from functools import cached_property
from typing import Any, Generic, TypeVar

from halfsight.errors import NotReadyError
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.link import Link
from halfsight.mpc.party import Party
from halfsight.servers.common.config import Config
from halfsight.servers.common.home import Home
from halfsight.servers.common.listener import Listener
from halfsight.servers.common.sessions import Answerer, Join, Sessions, Switchboard
from halfsight.wire.channel import Connection
from halfsight.wire.link import StreamLink
from halfsight.wire.profile import Job, JobProfile

C = TypeVar("C", bound=Config)
T = TypeVar("T")
Dealer = Callable[[], Awaitable[StreamLink]]


class Node(Generic[C]):
    """One running server: its settings, its keys, its listener and its ways to its peers."""

    def __init__(self, home: Home, config: C) -> None:
        self.home = home
        self.config = config
        self.role = config.role
        self.folder = home.folder
        self.database_url = home.database_url
        self.has_dealer = config.has_dealer
        self.envelope_keys = home.envelope_keys()
        self.listener = Listener(home)
        self.board = Switchboard(home)
        self.started = asyncio.Event()
        self.stopping = asyncio.Event()  # Calls that would run for ever should end on this.
        self.crash: BaseException | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._answerer: Answerer | None = None
        if self.role in Job.KNN.pair and not self.has_dealer:
            importlib.import_module("halfsight.mpc.ot.party")  # Compile now, not in a query.

    @cached_property
    def profile(self) -> JobProfile:
        return self.home.cards.job_profile(self.role.job)

    @property
    def back(self) -> Connection:
        """The front's connection for plain calls to the back."""
        return self.board.connection(self.role.job.back)

    def add(self, add_to_server: Callable[[Any, Any], None], servicer: object) -> None:
        """Serve a servicer, given its generated `add_..._to_server` function."""
        self.listener.add(add_to_server, servicer)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run until shutdown. An exception from `work` stops the server."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def sessions(
        self,
        name: str,
        on_new: Callable[[Party], Awaitable[None]] | None = None,
        *,
        warm: bool = True,
    ) -> Sessions[Party]:
        """The front's session of this name. `on_new` runs first on each new one.

        The back keeps one session a name. So replicas of a front must not keep theirs `warm`,
        and must hold it only under a lock that they share.
        """
        sessions = Sessions(self.board, name, self._party, on_new)
        return self._warm(sessions) if warm else sessions

    def links(
        self,
        name: str,
        on_new: Callable[[Link], Awaitable[None]] | None = None,
        *,
        warm: bool = True,
    ) -> Sessions[Link]:
        """Like `sessions`, for protocols that need no dealer."""

        async def bare(peer: StreamLink, _: Dealer) -> Link:
            return peer

        sessions = Sessions(self.board, name, bare, on_new)
        return self._warm(sessions) if warm else sessions

    def on_session(self, name: str, handler: Callable[[Party], Awaitable[None]]) -> None:
        """Run `handler` on the back for each session that the front begins under this name."""

        async def run(peer: StreamLink, dealer: Dealer) -> None:
            await handler(await self._party(peer, dealer))

        self._answer(name, run)

    def on_link(self, name: str, handler: Callable[[Link], Awaitable[None]]) -> None:
        """Like `on_session`, for protocols that need no dealer."""
        self._answer(name, lambda peer, _: handler(peer))

    async def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _party(self, peer: StreamLink, dealer: Dealer) -> Party:
        index = 0 if self.role.is_front else 1
        await peer.send(bytes([self.has_dealer]))
        if await peer.receive() != bytes([self.has_dealer]):
            job = self.role.job
            raise NotReadyError(
                f"only one of {job.front} and {job.back} has a dealer in its config; "
                "give both the same setting"
            )
        if self.has_dealer:
            return await DealtParty.join(index, peer, await dealer())
        from halfsight.mpc.ot.party import OtParty  # Its kernels are compiled only if needed.

        return await OtParty.join(index, peer)

    def _warm(self, sessions: Sessions[T]) -> Sessions[T]:
        async def once_started() -> None:
            await self.started.wait()
            await sessions.keep_warm()

        self.spawn(once_started())
        return sessions

    def _answer(self, name: str, handler: Join[None]) -> None:
        if self._answerer is None:
            self._answerer = Answerer(self.board)
            self.listener.accept_links(self._answerer.answer)
        self._answerer.on(name, handler)

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and task.exception():
            self.crash = self.crash or task.exception()
            self.stopping.set()
