"""Who does the work on bundles: the server itself, or its workers, each on a session of its own."""

from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Protocol, TypeVar, cast

import numpy as np

from halfsight.feed.blind.batch import Batch, Posts
from halfsight.feed.blind.model import Gradient, Reading
from halfsight.feed.blind.settings import Settings
from halfsight.feed.blind.step import Step
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.narrow import Narrow
from halfsight.mpc.party import Party
from halfsight.mpc.ring import Ring
from halfsight.mpc.routing import TO_ROWS

T = TypeVar("T")


class Hand:
    """Works on one batch of bundles after another, and keeps nothing of those that are done."""

    def __init__(self, party: Party) -> None:
        self._party = cast(DealtParty, party)
        self._steps: deque[Step] = deque()

    async def prepare(self, halves: list[bytes]) -> tuple[bytes, Narrow]:
        """The batch's lifted posts, and shares of how many of its bundles touch each row."""
        batch = Batch(halves)
        posts, used = await batch.lift(self._party)
        touched = await batch.route(self._party, (TO_ROWS,)).to_rows(used)
        self._party.stock.forget_use()
        return posts, touched.sum(0, dtype=np.uint32)

    async def load(
        self, halves: list[bytes], posts: bytes, settings: Settings, learns: bool
    ) -> None:
        """Queue a batch, so that the dealer works on it while the one before is learned."""
        step = Step(self._party, Batch(halves), Posts.of(posts), settings, learns=learns)
        self._steps.append(step)
        await self._party.stock.send_order()

    async def learn(self, model: Reading, last: bool) -> Gradient:
        gradient = await self._steps.popleft().learn(model, last=last)
        await self._party.stock.replenish()
        return gradient

    async def judge(self, model: Reading) -> Ring:
        return await self._steps.popleft().judge(model)


class Hands(Protocol):
    """Some hands, numbered from 0. Each is paired with one of the other server's."""

    def __len__(self) -> int: ...

    async def each(
        self, job: Callable[..., Awaitable[T]], arguments: Mapping[int, Sequence[object]]
    ) -> list[T]:
        """Run a method of `Hand` on the hands named, all at once."""


class OwnHand:
    """The server alone, on its own session."""

    def __init__(self, party: Party) -> None:
        self._hand = Hand(party)

    def __len__(self) -> int:
        return 1

    async def each(
        self, job: Callable[..., Awaitable[T]], arguments: Mapping[int, Sequence[object]]
    ) -> list[T]:
        return [await job(self._hand, *arguments[0])]
