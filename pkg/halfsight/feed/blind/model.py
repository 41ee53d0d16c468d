"""One server's shares of the model: how a step reads them, and how its gradients move them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from halfsight.feed.blind import fixed as fx
from halfsight.feed.blind import settings as rules
from halfsight.feed.blind.fixed import clip, fixed, negative
from halfsight.feed.blind.settings import Settings
from halfsight.feed.features import FEATURES
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.narrow import NARROW_BITS, Narrow, narrowed, widened
from halfsight.mpc.prg import Prg, new_seed
from halfsight.mpc.products import ProductMasks, Products
from halfsight.mpc.ring import Ring
from halfsight.mpc.squares import SquareMasks, sums_of_squares

_TABLE_MOVE = "gradients", "rates", "dr,r->dr"


@dataclass(frozen=True, repr=False)
class Reading:
    """Shares of the model at working precision, with some users' vectors."""

    people: Ring
    table: Narrow
    weights: Narrow
    alpha: Ring


@dataclass(frozen=True, repr=False)
class Gradient:
    """Shares of what some users ask of the model. All but `people` are sums over them."""

    people: Ring
    table: Narrow
    weights: Ring
    alpha: Ring
    score: Ring
    """Their validation scores."""


class Model:
    """P, Qᵀ, the feature weights and α, kept finer than they are read."""

    def __init__(self, party: DealtParty, users: int, rows: int, settings: Settings) -> None:
        """Each server draws its own part of P, so that neither knows where the run starts."""
        self._party, self._settings = party, settings
        dimensions, spread = settings.dimensions, fixed(rules.START_SPREAD, fx.SUM)
        self.people: Ring = Prg(new_seed()).array((users, dimensions)) % (2 * spread) - spread
        self.people[:, 0] = party.public(fixed(rules.COMMON, fx.SUM))
        self._table = np.zeros((dimensions, rows), np.uint32)
        self._weights = np.zeros(FEATURES, np.uint64)
        alpha = rules.START_ALPHA if settings.alpha is None else settings.alpha
        self._alpha = party.public(fixed([alpha], fx.SUM))
        self._supported = np.zeros(rows, np.uint64)
        self._row_norms = SquareMasks((dimensions,) * rows)
        self._row_moves = ProductMasks((_TABLE_MOVE,), (("d", dimensions), ("r", rows)))

    async def support(self, touches: Narrow) -> None:
        """Let the rows that enough bundles touch move. The rest stay at zero."""
        enough = self._party.public(rules.MIN_SUPPORT - 1) - touches
        self._supported = await negative(self._party, enough, NARROW_BITS)

    async def read(self, users: slice) -> Reading:
        party = self._party
        return Reading(
            await self.read_people(users),
            narrowed(await widened(party, self._table, fx.TABLE_SUM - fx.TABLE, NARROW_BITS)),
            narrowed(await party.truncate(self._weights, fx.SUM - fx.FEATURE_WEIGHT)),
            await party.truncate(self._alpha, fx.SUM - fx.ALPHA),
        )

    async def read_people(self, users: slice) -> Ring:
        return await self._party.truncate(self.people[users], fx.SUM - fx.USER)

    async def expect_move(self) -> None:
        """Order the large masks of one `move`."""
        self._party.stock.expect(self._row_norms)
        self._party.stock.expect(self._row_moves)
        await self._party.stock.send_order()

    async def move(self, users: slice, read: Reading, parts: Sequence[Gradient]) -> None:
        """Apply the gradients of a step's users, in order. Every vector decays once an epoch."""
        party, settings, count = self._party, self._settings, len(read.people)
        decays = read.people * fixed(settings.decay, fx.SUM - fx.USER)
        moves = await self._people_moves(np.vstack([part.people for part in parts])[:, 1:])
        self.people[users, 1:] += moves - decays[:, 1:]

        self._table += await self._table_moves(np.sum([p.table for p in parts], 0, np.uint32))
        if users.start == 0:
            self._table -= read.table * narrowed(fixed(settings.decay, fx.TABLE_SUM - fx.TABLE))

        rate = fixed(settings.rate * rules.FEATURE_RATE / count, fx.SUM - fx.GAINED)
        self._weights += np.sum([part.weights for part in parts], 0) * rate
        rate = fixed(rules.alpha_rate(count), fx.SUM - fx.MEAN)
        alpha = self._alpha + np.sum([part.alpha for part in parts], 0) * rate
        self._alpha = await clip(party, alpha, 0, fixed(rules.MAX_ALPHA, fx.SUM))

    async def _people_moves(self, gradients: Ring) -> Ring:
        squares = (await self._party.product(gradients, gradients)).sum(1)
        rates = await self._rates(squares, fx.GAINED, fx.SUM)
        return await self._party.product(gradients, rates[:, None])

    async def _table_moves(self, gradients: Narrow) -> Narrow:
        squares = await sums_of_squares(self._party, self._row_norms, gradients.T.ravel())
        rates = await self._rates(squares, fx.COEFFICIENT, fx.TABLE_SUM)
        rates = await self._party.product(rates, self._supported, NARROW_BITS)
        products = await Products.take(self._party, self._row_moves)
        await products.open(gradients=gradients, rates=narrowed(rates))
        return await products.multiply(_TABLE_MOVE)

    async def _rates(self, squares: Ring, gradient_bits: int, sum_bits: int) -> Ring:
        """Shares of the rate for each gradient with these squared norms, cut for the longest."""
        party, rate = self._party, self._settings.rate
        bounds = fixed(np.square(np.divide(rules.MOVE_BOUNDS, rate)), 2 * gradient_bits)
        past = await negative(party, party.public(bounds)[:, None] - squares, 64)
        ladder = fixed(rate / 4 ** np.arange(len(bounds) + 1), sum_bits - gradient_bits)
        rates: Ring = party.public(ladder[0]) + np.diff(ladder) @ past
        return rates
