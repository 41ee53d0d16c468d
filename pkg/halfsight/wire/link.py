"""The protocols' `Link`, over one bidirectional gRPC stream.

Frames are raw bytes with no header, because a query waits on some thirty of them in a row. A frame
of exactly `CHUNK_BYTES` is continued by the next; any shorter one, even empty, ends a message.
The format's version is in the method's name.
"""

import asyncio
from collections import deque
from dataclasses import dataclass
from typing import Any, Protocol

import grpc

from halfsight.errors import HalfsightError, UnavailableError
from halfsight.wire.status import from_status

LINK_SERVICE = "halfsight.wire.v1.Link"
LINK_METHOD = "Open"
CHUNK_BYTES = 2**20


class Stream(Protocol):
    """What a client's call and a server's context have in common."""

    async def read(self) -> Any: ...

    async def write(self, frame: bytes, /) -> None: ...


@dataclass(slots=True)
class Meter:
    """Running totals, which several links may share."""

    sent_bytes: int = 0
    sent_messages: int = 0
    received_bytes: int = 0
    received_messages: int = 0


class StreamLink:
    """A link to `peer`, which is the role and address to name in errors.

    A read is always pending. So both ends may send first, frames arrive while the protocol
    computes, and `closed` is set as soon as the peer goes, even if the link is idle.
    """

    def __init__(self, stream: Stream, peer: str, meter: Meter, label: str) -> None:
        self.peer = peer
        self.label = label
        self.closed = asyncio.Event()
        self.frames = 0
        self._stream = stream
        self._meter = meter
        self._inbox: deque[bytes] = deque()
        self._arrival: asyncio.Future[None] | None = None
        self._failure: HalfsightError | None = None
        self._writing = asyncio.Lock()
        self._reader = asyncio.create_task(self._read())

    @property
    def waiting(self) -> bool:
        """Whether the protocol is blocked on the other end."""
        return self._arrival is not None or self._writing.locked()

    async def send(self, message: bytes) -> None:
        async with self._writing:
            self._check()
            self._meter.sent_bytes += len(message)
            self._meter.sent_messages += 1
            try:
                for start in range(0, len(message) + 1, CHUNK_BYTES):
                    await self._stream.write(bytes(message[start : start + CHUNK_BYTES]))
                    self.frames += 1
            except asyncio.CancelledError:
                self.close()  # Half a message may have gone.
                task = asyncio.current_task()
                if task and task.cancelling():
                    raise
                self._check()  # It was the stream that was cancelled, not the caller.
            except Exception:
                await asyncio.wait([self._reader], timeout=1)  # The reader learns the reason.
                self.close()
                self._check()

    async def receive(self) -> bytes:
        while not self._inbox:
            self._check()
            self._arrival = asyncio.get_running_loop().create_future()
            try:
                await self._arrival
            finally:
                self._arrival = None
        return self._inbox.popleft()

    def close(self, failure: HalfsightError | None = None) -> None:
        """End the link. Calls that wait on it, and later ones, raise `failure`."""
        if self._failure is not None:
            return
        self._failure = failure or UnavailableError(f"{self.peer} has gone; try again later")
        self.closed.set()
        self._wake()
        self._reader.cancel()
        if isinstance(self._stream, grpc.aio.Call):
            self._stream.cancel()

    def _check(self) -> None:
        if self._failure is not None:
            raise type(self._failure)(*self._failure.args) from None

    def _wake(self) -> None:
        if self._arrival is not None and not self._arrival.done():
            self._arrival.set_result(None)

    def _deliver(self, message: bytes) -> None:
        self._meter.received_bytes += len(message)
        self._meter.received_messages += 1
        self._inbox.append(message)
        self._wake()

    async def _read(self) -> None:
        chunks: list[bytes] = []
        try:
            while isinstance(frame := await self._stream.read(), bytes):
                self.frames += 1
                chunks.append(frame)
                if len(frame) < CHUNK_BYTES:
                    self._deliver(b"".join(chunks))
                    chunks.clear()
        except grpc.aio.AioRpcError as status:
            self.close(from_status(status, self.peer))
        except grpc.aio.BaseError:
            pass  # A server's stream says no more than that it is over.
        finally:
            self.close()
