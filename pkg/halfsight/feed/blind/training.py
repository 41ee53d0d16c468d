"""A whole run on shares, from the stored halves of bundles to each user's share of the model.

Besides masked values it opens one validation score an epoch, and at the end one bit: whether the
model is sound.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace

import numpy as np

from halfsight.feed.blind import fixed as fx
from halfsight.feed.blind import release
from halfsight.feed.blind import settings as rules
from halfsight.feed.blind.batch import Spool
from halfsight.feed.blind.bundle import read_layout
from halfsight.feed.blind.hands import Hand, Hands, OwnHand
from halfsight.feed.blind.model import Model, Reading
from halfsight.feed.blind.settings import Settings
from halfsight.feed.blind.step import ROW_SCORES
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.narrow import Narrow, narrowed
from halfsight.mpc.products import ProductMasks, Products
from halfsight.mpc.ring import Ring

Report = Callable[[str, int, int], None]
"""Told a stage's name, the users done and the users in all."""


@dataclass(frozen=True)
class Outcome:
    """All that a run opens."""

    users: int
    scores: list[float]
    """Each epoch's Brier score on held-out pairs, as a mean over users: 1 at best, 0 by chance."""
    sound: bool
    """Whether the finished model ranks as many users' own pairs better than chance as worse."""


class Run:
    """One server's side of a run. Both make the same calls, on the same users in one order."""

    def __init__(
        self,
        party: DealtParty,
        settings: Settings,
        bundles: Spool,
        scratch: Spool,
        report: Report,
        workers: Hands | None = None,
    ) -> None:
        """`bundles` has what `Half.of` reads, all for one table. `scratch` is empty."""
        self._party, self._settings, self._report = party, settings, report
        self._bundles, self._lifted = bundles, scratch
        self._hands = workers or OwnHand(party)
        self._steps = rules.steps(len(bundles), len(self._hands))
        self._lifted_at: dict[int, int] = {}  # by a batch's first user
        self._rows = read_layout(bundles.read(0)).rows
        self.model = Model(party, len(bundles), self._rows, settings)

    async def train(self) -> Outcome:
        """Train until validation or the settings say to stop, then judge the finished model."""
        await self._prepare()
        scores: list[float] = []
        last = False
        while not last:
            last = self._settings.is_last(scores)
            scores.append(await self._epoch(f"Epoch {len(scores) + 1}", last))
        return Outcome(len(self._bundles), scores, await self._check())

    async def release(self) -> AsyncIterator[list[bytes]]:
        """This server's shares of the common release, then of each user's, a batch at a time."""
        party, model = self._party, await self.model.read(slice(1))
        weights = np.append(model.weights, narrowed(model.alpha))

        nobody = np.zeros_like(model.people)
        nobody[0, 0] = party.public(fx.fixed(rules.COMMON, fx.USER))
        for users in (None, *rules.steps(len(self._bundles))):
            people = nobody if users is None else await self.model.read_people(users)
            scores = await self._scores(people, model.table)
            shares = np.hstack([scores, np.tile(weights, (len(people), 1))])
            yield list(map(release.encode, party.for_recipient(shares)))
            self._report("Releasing", users.stop if users else 0, len(self._bundles))

    async def _prepare(self) -> None:
        """Lift each bundle's numbers to the ring, and count the bundles that touch each row."""
        touches = np.zeros(self._rows, np.uint32)
        for users in self._steps:
            batches = self._batches(users)
            work = {hand: [await self._halves(batch)] for hand, batch in batches.items()}
            prepared = await self._hands.each(Hand.prepare, work)
            for batch, (posts, support) in zip(batches.values(), prepared, strict=True):
                self._lifted_at[batch.start] = len(self._lifted)
                await asyncio.to_thread(self._lifted.append, posts)
                touches += support
            self._report("Preparing", users.stop, len(self._bundles))
        await self.model.support(touches)

    async def _epoch(self, stage: str, last: bool) -> float:
        total = np.zeros(1, np.uint64)
        async for users, model in self._visit(stage, learns=True):
            work = {hand: (part, last) for hand, part in self._readings(model).items()}
            gradients = await self._hands.each(Hand.learn, work)
            await self.model.move(users, model, gradients)
            await self._party.stock.replenish()
            total += np.sum([gradient.score for gradient in gradients], 0)
        opened = (await self._party.open(total)).view(np.int64)
        return float(opened[0]) / (1 << fx.MEAN) / len(self._bundles)

    async def _check(self) -> bool:
        votes = np.zeros(1, np.uint64)
        async for _, model in self._visit("Checking", learns=False):
            work = {hand: [part] for hand, part in self._readings(model).items()}
            votes += np.sum(await self._hands.each(Hand.judge, work), 0)
        return not (await self._party.open_bits(await self._party.sign(votes)))[0]

    async def _visit(self, stage: str, *, learns: bool) -> AsyncIterator[tuple[slice, Reading]]:
        """Each step's users and the model as it then is, with the next step already loaded."""

        async def load(users: slice) -> None:
            work = {}
            for hand, batch in self._batches(users).items():
                posts = await asyncio.to_thread(self._lifted.read, self._lifted_at[batch.start])
                work[hand] = await self._halves(batch), posts, self._settings, learns
            await self._hands.each(Hand.load, work)
            if learns:
                await self.model.expect_move()

        for index, users in enumerate(self._steps):
            model = await self.model.read(users)
            for ahead in self._steps[index + 1 if index else 0 : index + 2]:
                await load(ahead)
            yield users, model
            self._report(stage, users.stop, len(self._bundles))

    def _batches(self, users: slice) -> dict[int, slice]:
        return dict(enumerate(rules.parts(users, len(self._hands))))

    def _readings(self, model: Reading) -> dict[int, Reading]:
        batches = self._batches(slice(0, len(model.people)))
        return {hand: replace(model, people=model.people[part]) for hand, part in batches.items()}

    async def _halves(self, users: slice) -> list[bytes]:
        return await asyncio.to_thread(
            list, map(self._bundles.read, range(users.start, users.stop))
        )

    async def _scores(self, people: Ring, table: Narrow) -> Narrow:
        sizes = len(people), *table.shape
        masks = ProductMasks((ROW_SCORES,), tuple(zip("udr", sizes, strict=True)))
        self._party.stock.expect(masks)
        products = await Products.take(self._party, masks)
        await products.open(people=narrowed(people), table=table)
        return await products.multiply(ROW_SCORES)
