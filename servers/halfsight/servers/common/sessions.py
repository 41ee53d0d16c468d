"""Sessions: the warm links over which a pair of servers runs its protocols.

The front opens a link to the back under a name, and each gives a fresh nonce. If the session
needs correlations, both then open a link to the dealer under the hash of the nonces, by which the
dealer pairs them. A session is never resumed: after any failure its links are closed, and the
next one starts from new nonces and new seeds, so no correlation is used twice.
"""

import asyncio
import hashlib
import logging
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from typing import Generic, TypeVar

import grpc

from halfsight.errors import HalfsightError, NotFoundError, ProtocolError, UnavailableError
from halfsight.servers.common import metrics
from halfsight.servers.common.home import Home
from halfsight.servers.common.listener import Context
from halfsight.wire.channel import Connection
from halfsight.wire.link import LINK_METHOD, LINK_SERVICE, Stream, StreamLink
from halfsight.wire.profile import Role

log = logging.getLogger(__name__)

NAME_HEADER = "halfsight-session"
ID_HEADER = "halfsight-session-id"
SEAT_HEADER = "halfsight-seat"
_NONCE_BYTES = 16
_QUIET_S = 0.2
_RETRY_S = (0.05, 10.0)  # the first and the longest pause before remaking a session unasked
_SETTLED_S = 1.0  # a session that ends sooner counts as a failed attempt

T = TypeVar("T")
# Makes what a role's code works with, from the link to the peer and, if asked for, the dealer's.
Join = Callable[[StreamLink, Callable[[], Awaitable[StreamLink]]], Awaitable[T]]


def header(context: Context, key: str) -> str:
    for name, value in context.invocation_metadata() or ():
        if name == key:
            return str(value)
    raise ProtocolError(f"a link needs the {key} header")


class Switchboard:
    """All the connections and open links of one process."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self._connections: dict[tuple[Role, str], Connection] = {}
        self._links: set[StreamLink] = set()

    def connection(self, role: Role, name: str = "") -> Connection:
        if (role, name) not in self._connections:
            timeouts = self.home.config.timeouts
            self._connections[role, name] = Connection(
                self.home.peer(role),
                self.home.identity,
                connect_s=timeouts.connect_s,
                silence_s=timeouts.silence_s,
            )
        return self._connections[role, name]

    @contextmanager
    def link(self, stream: Stream, role: Role, name: str) -> Iterator[StreamLink]:
        peer = str(self.home.peer(role))
        with closing(StreamLink(stream, peer, metrics.METERS[role], f"{role}:{name}")) as link:
            self._links.add(link)
            try:
                yield link
            finally:
                self._links.remove(link)

    async def dial(self, role: Role, name: str, *headers: tuple[str, str]) -> Stream:
        connection = self.connection(role, name)
        await connection.ready()
        method: grpc.aio.StreamStreamMultiCallable[bytes, bytes]
        method = connection.channel.stream_stream(f"/{LINK_SERVICE}/{LINK_METHOD}")
        return method(metadata=((NAME_HEADER, name), *headers))

    async def drain(self) -> None:
        """Close the links once they fall quiet. An idle link never ends by itself."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self.home.config.timeouts.drain_s):
                frames = -1
                while self._links and frames != (frames := sum(k.frames for k in self._links)):
                    await asyncio.sleep(_QUIET_S)
        for link in self._links:
            link.close(UnavailableError(f"{self.home.endpoint()} is stopping; try again later"))

    async def close(self) -> None:
        for connection in self._connections.values():
            await connection.close()


class _Session(ExitStack):
    """The links of one session, which close together."""

    def __init__(self, board: Switchboard, name: str) -> None:
        super().__init__()
        self._board = board
        self._name = name
        self.links: list[StreamLink] = []

    @property
    def alive(self) -> bool:
        return not any(link.closed.is_set() for link in self.links)

    async def begin(self, stream: Stream, peer_role: Role, join: Join[T]) -> T:
        role = self._board.home.role
        peer = self._add(stream, peer_role)
        mine = secrets.token_bytes(_NONCE_BYTES)
        # The back speaks first, so that its refusal cannot race with a write of ours.
        if role.is_front:
            nonces = await peer.receive() + mine
            await peer.send(mine)
        else:
            await peer.send(mine)
            nonces = mine + await peer.receive()

        async def dealer() -> StreamLink:
            headers = (ID_HEADER, hashlib.sha256(nonces).hexdigest()), (SEAT_HEADER, role.value)
            return self._add(await self._board.dial(Role.DEALER, self._name, *headers), Role.DEALER)

        metrics.SESSIONS.labels(self._name).inc()
        return await join(peer, dealer)

    async def ended(self) -> None:
        waits = [asyncio.create_task(link.closed.wait()) for link in self.links]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Give up on a peer that still answers pings but moves no frame that we wait for."""
        stall_s = self._board.home.config.timeouts.stall_s
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def look(before: int) -> None:
            nonlocal timer
            frames = sum(link.frames for link in self.links)
            for link in self.links:
                if frames == before and link.waiting:
                    link.close(UnavailableError(f"{link.peer} made no progress for {stall_s:g} s"))
            timer = loop.call_later(stall_s, look, frames)

        timer = loop.call_later(stall_s, look, sum(link.frames for link in self.links))
        try:
            yield
        finally:
            timer.cancel()

    def _add(self, stream: Stream, role: Role) -> StreamLink:
        self.links.append(self.enter_context(self._board.link(stream, role, self._name)))
        return self.links[-1]


class Sessions(Generic[T]):
    """The front's side of one named session, which is remade whenever it is lost."""

    def __init__(
        self,
        board: Switchboard,
        name: str,
        join: Join[T],
        on_new: Callable[[T], Awaitable[None]] | None,
    ) -> None:
        self._board = board
        self._name = name
        self._join = join
        self._on_new = on_new
        self._turn = asyncio.Lock()
        self._current: tuple[_Session, T] | None = None
        self._last_failure: tuple[float, str] = (-1.0, "")
        self._rounds = metrics.ROUNDS.labels(name)

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[T]:
        """Have the session alone. Any exception from the block, or cancellation, ends it."""
        asked = time.monotonic()
        async with self._turn:
            if self._current is None or not self._current[0].alive:
                self.drop()
                self._current = await self._begin(asked)
            session, held = self._current
            before = getattr(held, "rounds", 0)
            try:
                with session.watched():
                    yield held
            except BaseException:
                self.drop()
                raise
            finally:
                self._rounds.inc(getattr(held, "rounds", 0) - before)

    def drop(self) -> None:
        if self._current is not None:
            self._current[0].close()
            self._current = None

    async def keep_warm(self) -> None:
        """Remake the session ahead of need, so that no caller pays for it."""
        pause = _RETRY_S[0]
        try:
            while True:
                for role in self._board.home.callees:
                    await self._board.connection(role, self._name).channel.channel_ready()
                try:
                    async with self.hold():
                        assert self._current is not None
                        session = self._current[0]
                    begun = time.monotonic()
                    await session.ended()
                    if time.monotonic() - begun > _SETTLED_S:
                        pause = _RETRY_S[0]
                except HalfsightError as error:
                    log.warning("no session", extra={"session": self._name, "cause": str(error)})
                except Exception:
                    log.exception("no session", extra={"session": self._name})
                await asyncio.sleep(pause)
                pause = min(2 * pause, _RETRY_S[1])
        finally:
            self.drop()

    async def _begin(self, asked: float) -> tuple[_Session, T]:
        tried, cause = self._last_failure
        if tried >= asked:  # A queue of callers must not each wait out the same absent peer.
            raise UnavailableError(cause)
        tried = time.monotonic()
        session = _Session(self._board, self._name)
        back = self._board.home.role.job.back
        try:
            with session.watched():
                held = await session.begin(
                    await self._board.dial(back, self._name), back, self._join
                )
                if self._on_new:
                    await self._on_new(held)
        except BaseException as error:
            session.close()
            if isinstance(error, UnavailableError):
                self._last_failure = tried, str(error)
            raise
        log.info("session ready", extra={"session": self._name})
        return session, held


class Answerer:
    """The back's side: runs one handler at a time for each name."""

    def __init__(self, board: Switchboard) -> None:
        self._board = board
        self._handlers: dict[str, Join[None]] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._running: dict[str, asyncio.Task[None]] = {}

    def on(self, name: str, handler: Join[None]) -> None:
        self._handlers[name] = handler

    async def answer(self, context: Context) -> None:
        name = header(context, NAME_HEADER)
        if name not in self._handlers:
            raise NotFoundError(f"{self._board.home.role} runs no session named {name!r}")
        if name in self._running:
            self._running[name].cancel()  # The front has given it up, whether or not we noticed.
        task = self._running[name] = asyncio.create_task(self._run(context, name))
        try:
            await task
        except asyncio.CancelledError:
            raise UnavailableError("a newer session has replaced this one") from None
        finally:
            if self._running.get(name) is task:
                del self._running[name]

    async def _run(self, context: Context, name: str) -> None:
        async with self._turns[name]:
            with _Session(self._board, name) as session:
                try:
                    await session.begin(
                        context, self._board.home.role.job.front, self._handlers[name]
                    )
                except HalfsightError as error:
                    log.info("session ended", extra={"session": name, "cause": str(error)})
                    raise
