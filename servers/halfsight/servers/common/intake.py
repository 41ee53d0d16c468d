"""Reading requests in bounded memory, before anything is known of who sent them.

gRPC gives a message's size only once it holds all of it. So few calls may be reading at a time,
each up to the size limit, and flow control keeps the others' bytes with their senders.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from halfsight.errors import BusyError, HalfsightError, UnavailableError
from halfsight.servers.common.config import Requests
from halfsight.servers.common.limits import Gate
from halfsight.wire.link import Stream

T = TypeVar("T")

_TURN_S = 2.0  # A burst of small requests clears well within this.


class Intake:
    def __init__(self, limits: Requests) -> None:
        self._limits = limits
        self._turns = asyncio.Semaphore(limits.max_arriving)
        self._held = Gate("bytes of requests in progress", limits.max_held_bytes)

    async def requests(self, call: Stream, decode: Callable[[bytes], T]) -> AsyncGenerator[T, None]:
        """A call's messages. Each counts as held until the next is asked for, or the call ends."""
        while isinstance(data := await self._read(call), bytes):
            with self._held.enter(len(data)):
                request = decode(data)
                del data
                yield request

    @asynccontextmanager
    async def hearing_out(self, call: Stream) -> AsyncIterator[None]:
        """Before refusing a stream, let its sender finish, for a moment.

        A Python client that is still writing when the refusal comes loses the reason for it.
        """
        try:
            yield
        except (BusyError, UnavailableError):  # What it reports instead means the same: try again.
            raise
        except HalfsightError:
            with suppress(TimeoutError, HalfsightError):
                async with asyncio.timeout(_TURN_S):
                    while isinstance(await self._read(call), bytes):
                        pass
            raise

    async def _read(self, call: Stream) -> object:
        try:
            async with asyncio.timeout(_TURN_S):
                await self._turns.acquire()
        except TimeoutError:
            raise BusyError(
                f"the server is at its limit of {self._limits.max_arriving} requests arriving "
                "at once; try again shortly"
            ) from None
        try:
            async with asyncio.timeout(self._limits.arrival_s):
                return await call.read()
        except TimeoutError:
            limit_s = self._limits.arrival_s
            raise UnavailableError(f"a message took over {limit_s:g} s to arrive") from None
        finally:
            self._turns.release()
