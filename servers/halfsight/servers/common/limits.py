"""Who may register, and how much one account or one server takes on at a time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pydantic import Field

from halfsight.errors import BusyError
from halfsight.servers.common.config import Config, Section
from halfsight.wire.grants import MAX_BUDGET
from halfsight.wire.rights import Right

_MAX_BUCKETS = 100_000


class Access(Section):
    """The `[access]` section. Each server of a pair goes by its own."""

    registration: Literal["invitation", "open"] = "invitation"
    open_rights: tuple[Literal["enrol", "ask", "consumer"], ...] = ("enrol",)
    open_budget: int = Field(default=0, ge=0, le=MAX_BUDGET)
    open_registrations_per_second: float = Field(default=10, gt=0)
    calls_per_second: float = Field(default=1000, gt=0)
    burst_seconds: float = Field(default=10, gt=0)
    max_waiting_writes: int = Field(default=1024, ge=1)
    max_waiting_write_bytes: int = Field(default=512 * 2**20, ge=1)

    @property
    def uninvited_rights(self) -> Right:
        return Right.named(self.open_rights)


class AccessConfig(Config):
    access: Access = Access()


class Rate:
    """A token bucket for each key. Past a fixed number of keys, the idlest is forgotten."""

    def __init__(self, what: str, per_second: float, burst_seconds: float) -> None:
        self._what = what
        self._per_second = per_second
        self._burst = max(1.0, per_second * burst_seconds)
        self._buckets: dict[bytes, tuple[float, float]] = {}

    def take(self, key: bytes = b"") -> None:
        now = time.monotonic()
        tokens, then = self._buckets.pop(key, (self._burst, now))
        tokens = min(self._burst, tokens + (now - then) * self._per_second)
        self._buckets[key] = (tokens - 1 if tokens >= 1 else tokens, now)
        if len(self._buckets) > _MAX_BUCKETS:
            del self._buckets[next(iter(self._buckets))]
        if tokens < 1:
            raise BusyError(
                f"the limit is {self._per_second:g} {self._what} a second; try again shortly"
            )


class Gate:
    """A bound on work in progress, which refuses at once instead of queueing."""

    def __init__(self, what: str, limit: int) -> None:
        self._what = what
        self._limit = limit
        self._held = 0

    @contextmanager
    def enter(self, amount: int = 1) -> Iterator[None]:
        if self._held + amount > self._limit:
            raise BusyError(
                f"the server is at its limit of {self._limit:,} {self._what}; try again shortly"
            )
        self._held += amount
        try:
            yield
        finally:
            self._held -= amount
