"""What the feed client needs from a recommender protocol, be it `blind` or `split`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from halfsight.clients.connection import Connection
from halfsight.feed.history import Group
from halfsight.feed.ranker import Prior


class Notes(Protocol):
    """Named bytes that last as long as the rest of the account's device state."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None: ...


@dataclass(frozen=True)
class Offer:
    """Where the servers' recommender stands, as one account sees it."""

    form: str
    """What contributions are built for. When it changes, the client builds its own again."""
    model: str
    """The version in service, or "" before the first."""
    contributed: bool
    """Whether the servers hold this account's contribution, in the current form."""


@dataclass(frozen=True)
class Training:
    """An admin's settings for a model. What is left as None, the protocol chooses."""

    rows: int | None = None
    dimensions: int | None = None
    rate: float | None = None
    epochs: int | None = None
    alpha: float | None = None
    regularisation: float | None = None


@dataclass(frozen=True)
class Trained:
    """The model that a run put in service, and the figures that the run opened."""

    model: str
    details: dict[str, float] = field(default_factory=dict)


class Recommender(ABC):
    """One account's side of a protocol."""

    attaches: ClassVar[bool] = False
    """Whether deliveries carry something that a new model makes stale."""

    def __init__(self, connection: Connection, notes: Notes) -> None:
        self.connection = connection
        self.notes = notes

    @abstractmethod
    async def offer(self) -> Offer:
        """Ask where the recommender stands."""

    @abstractmethod
    async def contribute(self, groups: Sequence[Group], offer: Offer) -> None:
        """Replace this account's contribution with at least one group."""

    @abstractmethod
    async def withdraw(self) -> None:
        """Remove this account's contribution, if there is one."""

    @abstractmethod
    async def fetch(self) -> bytes:
        """This account's view of the model in service, in a form for the device to keep."""

    @abstractmethod
    def prior(self, model: bytes) -> Prior:
        """Decode what `fetch` returned."""

    async def attach(self, texts: Sequence[str]) -> list[bytes]:
        """What travels to the SP beside each of these posts when it is published."""
        return [b""] * len(texts)

    def vector(self, attached: bytes, model: bytes) -> NDArray[np.float32] | None:
        """Decode what the SP attached to a delivered post, if it suits this model."""
        return None
