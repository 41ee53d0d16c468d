"""One step of training on shares. Both servers run it, and it opens only masked values.

`twin.py` is the same step in the clear. `fixed.py` names the fraction bits of each quantity.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from halfsight.feed.blind import fixed as fx
from halfsight.feed.blind import settings as rules
from halfsight.feed.blind.batch import Batch, Posts
from halfsight.feed.blind.fixed import clip, fixed, negative
from halfsight.feed.blind.layout import BLOCK, GROUP, SLOTS, WEIGHT_BITS
from halfsight.feed.blind.settings import Settings
from halfsight.feed.features import FEATURES
from halfsight.feed.history import PASSED
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.narrow import NARROW_BITS, Narrow, narrowed, widened
from halfsight.mpc.prg import Prg, new_seed
from halfsight.mpc.products import ProductMasks, Products
from halfsight.mpc.ring import Ring
from halfsight.mpc.routing import GATHER, SCATTER
from halfsight.mpc.squares import SquareMasks, sums_of_squares

# Subscripts: users, dimensions, rows; blocks, posts a block, features.
ROW_SCORES = "people", "table", "ud,dr->ur"
_FEATURE_SCORES = "features", "weights", "bpf,f->bp"
_BY_USER = "by_row", "table", "ur,dr->ud"
_BY_TABLE = "movers", "by_row", "ud,ur->dr"
_TABLE_MOVE = "by_table", "row_rates", "dr,r->dr"
_BY_FEATURE = "coefficients", "features", "bp,bpf->bf"

MEAN = fx.SUM // 2
"""Fraction bits of a mean over one user's pairs."""
_PART = fx.SCORE - WEIGHT_BITS  # of a post's words, publisher or features before weighting
_ERROR = fx.SCORE + 2  # ê is a clipped margin over 4
_SCALE = 12  # of public factors that depend on a user's number of groups
_GAIN = 2
_GAINED = fx.COEFFICIENT + _GAIN


@dataclass(repr=False)
class Model:
    """One server's shares of P, Qᵀ, the feature weights and α, finer than a step reads them."""

    people: Ring
    table: Narrow
    weights: Ring
    alpha: Ring

    @classmethod
    def fresh(cls, party: DealtParty, users: int, rows: int, settings: Settings) -> Self:
        """Each server draws its own part of P, so that neither knows where the run starts."""
        spread = fixed(rules.START_SPREAD, fx.SUM)
        people = Prg(new_seed()).array((users, settings.dimensions)) % (2 * spread) - spread
        people[:, 0] = party.public(fixed(rules.COMMON, fx.SUM))
        alpha = rules.START_ALPHA if settings.alpha is None else settings.alpha
        table = np.zeros((settings.dimensions, rows), np.uint32)
        return cls(
            people, table, np.zeros(FEATURES, np.uint64), party.public(fixed([alpha], fx.SUM))
        )

    async def read_people(self, party: DealtParty, users: slice) -> Ring:
        return await party.truncate(self.people[users], fx.SUM - fx.USER)

    async def read_table(self, party: DealtParty) -> Narrow:
        return narrowed(await widened(party, self.table, fx.TABLE_SUM - fx.TABLE, NARROW_BITS))

    async def read_weights(self, party: DealtParty) -> Narrow:
        return narrowed(await party.truncate(self.weights, fx.SUM - fx.FEATURE_WEIGHT))

    async def read_alpha(self, party: DealtParty) -> Ring:
        return await party.truncate(self.alpha, fx.SUM - fx.ALPHA)


@dataclass(frozen=True, repr=False)
class _Forward:
    """What the model was, and what it made of the batch."""

    products: Products
    people: Ring
    table: Narrow
    slot_weights: Ring
    """Of each post's words, then of its publisher."""
    publishers: Ring
    margins: Ring
    """As (blocks, groups a block, pairs a group)."""


class Step:
    """One visit to a batch. Making it orders its large masks, so make it ahead of its turn."""

    def __init__(
        self, party: DealtParty, batch: Batch, posts: Posts, settings: Settings, *, learns: bool
    ) -> None:
        self._party, self._batch, self._posts, self._settings = party, batch, posts, settings
        blocks = len(posts.features)
        sizes = len(batch.halves), settings.dimensions, batch.rows, blocks, BLOCK * GROUP, FEATURES
        backward = (_BY_USER, _BY_TABLE, _TABLE_MOVE, _BY_FEATURE) if learns else ()
        self._product_masks = ProductMasks(
            (ROW_SCORES, _FEATURE_SCORES, *backward), tuple(zip("udrbpf", sizes, strict=True))
        )
        self._user_norms = SquareMasks(tuple(h.layout.extent.picks for h in batch.halves))
        self._row_norms = SquareMasks((settings.dimensions,) * batch.rows)
        party.stock.expect(self._product_masks)
        self._routing = batch.route(party, GATHER + SCATTER if learns else GATHER)
        if learns:
            party.stock.expect(self._user_norms)
            party.stock.expect(self._row_norms)

    async def judge(self, model: Model) -> Ring:
        """Shares of the sum of the users' votes on the model, each from -1 to 1.

        A vote is a mean over pairs: 1 in the right order, -1 in the wrong one, 0 for a tie.
        """
        party, batch, margins = self._party, self._batch, (await self._forward(model)).margins
        least, most = party.public(fixed([rules.MIN_MARGIN, rules.MAX_MARGIN], fx.SCORE))
        tests = np.stack([least - margins, least + margins, most - margins])
        right, wrong, wild = await negative(party, tests)
        sums = batch.by_user((right - wrong - 2 * wild).sum((1, 2)))
        votes: Ring = fixed([1 / (batch.groups * PASSED)], MEAN) @ sums
        return votes

    async def learn(self, model: Model, *, last: bool) -> Ring:
        """Update the model. Returns shares of the sum of the users' validation scores.

        Held-out groups move α alone, until the last epoch learns from them as from the rest.
        """
        party, groups = self._party, self._batch.groups
        forward = await self._forward(model)
        two = fixed(2, fx.SCORE)
        errors = await clip(party, party.public(two) - forward.margins, 0, 2 * two)
        pulls = np.concatenate([errors.sum(2, keepdims=True), -errors], axis=2)

        scales = np.repeat(fixed(groups**-0.5, _SCALE), groups).reshape(-1, BLOCK, 1)
        if not last:
            scales[:, -1] = 0
            if self._settings.alpha is None:
                await self._tune_alpha(model, pulls[:, -1], forward.publishers[:, -1])
        await self._descend(model, forward, (pulls * scales).ravel())
        return await self._score(errors[:, -1])

    async def _forward(self, model: Model) -> _Forward:
        party, posts = self._party, self._posts
        people = await model.read_people(party, self._batch.users)
        table, alpha = await model.read_table(party), await model.read_alpha(party)
        weights = await model.read_weights(party)
        products = await Products.take(party, self._product_masks)
        await products.open(
            people=narrowed(people), table=table, features=posts.features, weights=weights
        )
        slots = (await self._routing.gather(await products.multiply(ROW_SCORES))).reshape(-1, SLOTS)
        features = (await products.multiply(_FEATURE_SCORES)).ravel()
        parts = np.stack([slots[:, :-1].sum(1, dtype=np.uint32), slots[:, -1], features])
        wide = await widened(party, parts, fx.SCORE - _PART)

        slot_weights = np.stack(np.broadcast_arrays(posts.weights, alpha))
        scores = (await party.product(wide[:2], slot_weights)).sum(0) + (wide[2] << WEIGHT_BITS)
        scores, publishers = (x.reshape(-1, BLOCK, GROUP) for x in (scores, wide[1]))
        margins = scores[..., :1] - scores[..., 1:]
        return _Forward(products, people, table, slot_weights, publishers, margins)

    async def _score(self, errors: Ring) -> Ring:
        """A user's score is 1 - 4ê² over their held-out pairs, which is 0 on padding."""
        party = self._party
        means = await self._held_out_mean(errors, errors, 2 * _ERROR)
        one, worst = fixed([1, rules.WORST_SCORE], MEAN)
        scores = await clip(party, party.public(one) - 4 * means, worst, one)
        total: Ring = scores.sum(keepdims=True)
        return total

    async def _tune_alpha(self, model: Model, pulls: Ring, publishers: Ring) -> None:
        """Move α along its gradient on held-out groups, where a memorised publisher is no help."""
        means = await self._held_out_mean(pulls, publishers, _ERROR + _PART)
        limited = await clip(
            self._party, means, *fixed([-rules.ALPHA_PULL, rules.ALPHA_PULL], MEAN)
        )
        change = limited.sum(keepdims=True) * fixed(rules.ALPHA_RATE / len(means), fx.SUM - MEAN)
        model.alpha = await clip(
            self._party, model.alpha + change, 0, fixed(rules.MAX_ALPHA, fx.SUM)
        )

    async def _held_out_mean(self, x: Ring, y: Ring, fraction_bits: int) -> Ring:
        """Each user's sum of x·y, given a line a block, over their number of held-out pairs."""
        party, batch = self._party, self._batch
        sums = batch.by_user((await party.product(x, y)).sum(1))
        means = sums * fixed(BLOCK / (batch.groups * PASSED), _SCALE)
        return await party.truncate(means, fraction_bits + _SCALE - MEAN)

    async def _descend(self, model: Model, forward: _Forward, coefficients: Ring) -> None:
        party, batch, products = self._party, self._batch, forward.products
        weighted = await party.product(coefficients, forward.slot_weights)
        weighted = np.vstack([weighted, coefficients << WEIGHT_BITS])
        shift = _ERROR + _SCALE + WEIGHT_BITS - fx.COEFFICIENT
        words, publishers, plain = narrowed(await party.truncate(weighted, shift, to=NARROW_BITS))
        by_slot = np.repeat(words[:, None], SLOTS, axis=1)
        by_slot[:, -1] = publishers
        by_pick = await self._routing.sum_slots(by_slot.ravel())
        squares = await sums_of_squares(party, self._user_norms, by_pick)

        by_row = await self._routing.to_rows(by_pick)
        await products.open(by_row=by_row, coefficients=plain.reshape(-1, BLOCK * GROUP))
        by_feature = batch.by_user(await products.multiply(_BY_FEATURE))
        features = await widened(party, by_feature, fx.FEATURE)
        users = await widened(party, await products.multiply(_BY_USER), fx.TABLE)
        gains = await self._gains(squares, features, forward.people)

        # Scaling a user's vector here does what scaling their whole row of C would.
        gained = await party.product(gains[:, None], np.hstack([features, users, forward.people]))
        features, users, people = np.hsplit(gained, [FEATURES, FEATURES + users.shape[1]])
        rate = self._settings.rate * rules.FEATURE_RATE / len(gains)
        model.weights += features.sum(0) * fixed(rate, fx.SUM - _GAINED)
        await self._move_people(model, forward, users[:, 1:])
        await self._move_table(model, forward, people)

    async def _move_people(self, model: Model, forward: _Forward, gradients: Ring) -> None:
        """P += η·C·Q, but for the first coordinate."""
        party = self._party
        squares = (await party.product(gradients, gradients)).sum(1)
        rates = await self._rates(squares, _GAINED, fx.SUM)
        decay = forward.people[:, 1:] * fixed(self._settings.decay, fx.SUM - fx.USER)
        model.people[self._batch.users, 1:] += (
            await party.product(gradients, rates[:, None]) - decay
        )

    async def _move_table(self, model: Model, forward: _Forward, people: Ring) -> None:
        """Q += η·Cᵀ·P. It decays once an epoch, as each user's vector does."""
        party, products = self._party, forward.products
        movers = await party.truncate(people, fx.USER + _GAIN - fx.MOVER, to=NARROW_BITS)
        await products.open(movers=narrowed(movers))
        sums = await products.multiply(_BY_TABLE)
        gradients = narrowed(await widened(party, sums, fx.MOVER, NARROW_BITS))
        squares = await sums_of_squares(party, self._row_norms, gradients.T.ravel())
        rates = await self._rates(squares, fx.COEFFICIENT, fx.TABLE_SUM)
        await products.open(by_table=gradients, row_rates=narrowed(rates))
        model.table += await products.multiply(_TABLE_MOVE)
        if self._batch.users.start == 0:
            decay = fixed(self._settings.decay, fx.TABLE_SUM - fx.TABLE)
            model.table -= forward.table * narrowed(decay)

    async def _rates(self, squares: Ring, gradient_bits: int, sum_bits: int) -> Ring:
        """Shares of the rate for each gradient with these squared norms, cut for the longest."""
        party, rate = self._party, self._settings.rate
        bounds = fixed(np.square(np.divide(rules.MOVE_BOUNDS, rate)), 2 * gradient_bits)
        past = await negative(party, party.public(bounds)[:, None] - squares, 64)
        ladder = fixed(rate / 4 ** np.arange(len(bounds) + 1), sum_bits - gradient_bits)
        rates: Ring = party.public(ladder[0]) + np.diff(ladder) @ past
        return rates

    async def _gains(self, row_squares: Ring, by_feature: Ring, people: Ring) -> Ring:
        """Shares of the quarters of each user's gradient that count: 4, 2, 1 or none.

        The norm cannot wrap. A bundle's coefficients add up to less than 2**12 in size, as ê is
        clipped and weights are fractions, and no route counts a slot twice in one row. So each
        of its 2**15 picks at most has a square below 2**44, fraction bits included.
        """
        party = self._party
        both = np.hstack([by_feature, people])
        squares = await party.product(both, both)
        gradients = row_squares + squares[:, :FEATURES].sum(1)
        bounds = fixed(np.square(rules.GRADIENT_BOUNDS), 2 * fx.COEFFICIENT)
        own = squares[:, FEATURES:].sum(1) - party.public(fixed(rules.USER_BOUND**2, 2 * fx.USER))
        excess = np.vstack([gradients - party.public(bounds)[:, None], own])
        first, second, third, sound = await negative(party, excess, 64)
        return await party.product(2 * first + second + third, sound)
