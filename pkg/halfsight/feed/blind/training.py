"""A whole run on shares, from the stored halves of bundles to each user's share of the model.

Besides masked values it opens one validation score an epoch, and at the end one bit: whether the
model is sound.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import numpy as np

from halfsight.feed.blind import fixed as fx
from halfsight.feed.blind import release
from halfsight.feed.blind import settings as rules
from halfsight.feed.blind.batch import Batch, Posts, Spool
from halfsight.feed.blind.bundle import read_layout
from halfsight.feed.blind.settings import Settings
from halfsight.feed.blind.step import MEAN, ROW_SCORES, Model, Step
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.narrow import NARROW_BITS, Narrow, narrowed
from halfsight.mpc.products import ProductMasks, Products
from halfsight.mpc.ring import Ring
from halfsight.mpc.routing import TO_ROWS

Report = Callable[[str, int, int], None]
"""Told a stage's name, the users done and the users in all."""


@dataclass(frozen=True)
class Outcome:
    """All that a run opens."""

    users: int
    scores: list[float]
    """Each epoch's Brier score on held-out pairs, as a mean over users: 1 at best, 0 by chance."""
    sound: bool
    """Whether the finished model ranks its own training pairs at least as well as chance."""


class Run:
    """One server's side of a run. Both make the same calls, on the same users in one order."""

    def __init__(
        self, party: DealtParty, settings: Settings, bundles: Spool, scratch: Spool, report: Report
    ) -> None:
        """`bundles` has what `Half.of` reads, all for one table. `scratch` is empty."""
        self._party, self._settings, self._report = party, settings, report
        self._bundles, self._lifted = bundles, scratch
        self._steps = list(rules.steps(len(bundles)))
        rows = read_layout(bundles.read(0)).rows
        self._support = np.zeros(rows, np.uint32)
        self.model = Model.fresh(party, len(bundles), rows, settings)

    async def train(self) -> Outcome:
        """Train until validation or the settings say to stop, then judge the finished model."""
        party, users = self._party, len(self._bundles)
        await self._prepare()
        scores: list[float] = []
        last = False
        while not last:
            last = self._settings.is_last(scores)
            total = np.zeros(1, np.uint64)
            async for step in self._visit(f"Epoch {len(scores) + 1}", learns=True):
                total += await step.learn(self.model, last=last)
            scores.append(float((await party.open(total)).view(np.int64)[0]) / 2**MEAN / users)
        votes = np.zeros(1, np.uint64)
        async for step in self._visit("Checking", learns=False):
            votes += await step.judge(self.model)
        return Outcome(users, scores, not (await party.open_bits(await party.sign(votes)))[0])

    async def release(self) -> AsyncIterator[list[bytes]]:
        """This server's shares of the common release, then of each user's, a step at a time."""
        party, model = self._party, self.model
        lacking = self._support.astype(np.uint64) - party.public(rules.MIN_SUPPORT)
        supported = party.public(1) - await fx.negative(party, lacking, NARROW_BITS)
        table = (await model.read_table(party)).astype(np.uint64)
        kept = narrowed(await party.product(table, supported, NARROW_BITS))
        weights = np.append(
            await model.read_weights(party), narrowed(await model.read_alpha(party))
        )

        nobody = np.zeros((1, self._settings.dimensions), np.uint64)
        nobody[0, 0] = party.public(fx.fixed(rules.COMMON, fx.USER))
        for users in (None, *self._steps):
            people = nobody if users is None else await model.read_people(party, users)
            shares = np.hstack(
                [await self._scores(people, kept), np.tile(weights, (len(people), 1))]
            )
            # A user sees both shares. The coin hides what they would say to one who has the masks.
            pad = party.coin.array(shares.shape, np.uint32)
            yield list(map(release.encode, shares + pad if party.index == 0 else shares - pad))
            self._report("Releasing", users.stop if users else 0, len(self._bundles))
        party.stock.forget_use()

    async def _prepare(self) -> None:
        """Lift each bundle's numbers to the ring, and count the bundles that touch each row."""
        for users in self._steps:
            batch = await asyncio.to_thread(Batch, self._bundles, users)
            posts, used = await batch.lift(self._party)
            await asyncio.to_thread(self._lifted.append, posts)
            touched = await batch.route(self._party, (TO_ROWS,)).to_rows(used)
            self._support += touched.sum(0, dtype=np.uint32)
            self._report("Preparing", users.stop, len(self._bundles))
        self._party.stock.forget_use()

    async def _visit(self, stage: str, *, learns: bool) -> AsyncIterator[Step]:
        """Each step in turn, while the dealer works on the next."""

        async def order(index: int) -> Step:
            batch = await asyncio.to_thread(Batch, self._bundles, self._steps[index])
            posts = Posts.of(await asyncio.to_thread(self._lifted.read, index))
            step = Step(self._party, batch, posts, self._settings, learns=learns)
            await self._party.stock.send_order()
            return step

        coming = await order(0)
        for index, users in enumerate(self._steps, 1):
            step = coming
            if index < len(self._steps):
                coming = await order(index)
            yield step
            await self._party.stock.replenish()
            self._report(stage, users.stop, len(self._bundles))

    async def _scores(self, people: Ring, table: Narrow) -> Narrow:
        sizes = len(people), *table.shape
        masks = ProductMasks((ROW_SCORES,), tuple(zip("udr", sizes, strict=True)))
        self._party.stock.expect(masks)
        products = await Products.take(self._party, masks)
        await products.open(people=narrowed(people), table=table)
        return await products.multiply(ROW_SCORES)
