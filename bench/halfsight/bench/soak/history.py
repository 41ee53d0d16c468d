"""What a value may be, to a reader that runs while it is being changed."""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from halfsight.errors import IntegrityError

T = TypeVar("T")


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise IntegrityError(f"wrong answer: {otherwise}")


class History(Generic[T]):
    """A value with one writer at a time, who holds `turn`, and any number of readers."""

    def __init__(self, first: T) -> None:
        self.turn = asyncio.Lock()
        self.acknowledged = first
        self._latest = first
        self._readers: dict[object, list[T]] = {}

    async def change(self, value: T, write: Awaitable[object]) -> None:
        """The value may be seen once `write` has begun, and must be once it has returned."""
        self._latest = value
        for possible in self._readers.values():
            possible.append(value)
        await write
        self.acknowledged = value

    @contextmanager
    def reading(self) -> Iterator[list[T]]:
        """By the end of the block, every value that a read inside it may have seen."""
        reader = object()
        self._readers[reader] = [self.acknowledged, self._latest]
        try:
            yield self._readers[reader]
        finally:
            del self._readers[reader]
