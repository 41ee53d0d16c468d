"""The ordered message pipe that protocols run over."""

import asyncio
from typing import Protocol


class Link(Protocol):
    """One end of a private, reliable, ordered pipe of whole messages of any size.

    Both calls raise `UnavailableError` once the other end is gone.
    """

    async def send(self, message: bytes) -> None:
        """Queue a message. Never waits for the other end to read, so both may send first."""

    async def receive(self) -> bytes:
        """Wait for the next message."""


class MemoryLink:
    """A link within one process, which keeps what it received for tests to examine."""

    def __init__(self, inbox: asyncio.Queue[bytes], outbox: asyncio.Queue[bytes]) -> None:
        self._inbox = inbox
        self._outbox = outbox
        self.received: list[bytes] = []

    async def send(self, message: bytes) -> None:
        self._outbox.put_nowait(message)

    async def receive(self) -> bytes:
        self.received.append(await self._inbox.get())
        return self.received[-1]


def memory_pair() -> tuple[MemoryLink, MemoryLink]:
    """The two ends of a new in-memory link."""
    there: asyncio.Queue[bytes] = asyncio.Queue()
    back: asyncio.Queue[bytes] = asyncio.Queue()
    return MemoryLink(back, there), MemoryLink(there, back)
