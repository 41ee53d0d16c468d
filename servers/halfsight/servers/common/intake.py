"""Reading requests in bounded memory, before anything is known of who sent them.

gRPC gives a message's size only once it holds all of it. So few calls may be reading at a time,
each up to the size limit, and flow control keeps the others' bytes with their senders.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import TypeVar

from halfsight.errors import BusyError, UnavailableError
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
