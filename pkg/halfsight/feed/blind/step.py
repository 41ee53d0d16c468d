"""Some users' gradients, on shares. Both servers run it, and it opens only masked values.

`twin.py` is the same step in the clear. `fixed.py` names the fraction bits of each quantity.
"""

from dataclasses import dataclass

import numpy as np

from halfsight.feed.blind import fixed as fx
from halfsight.feed.blind import settings as rules
from halfsight.feed.blind.batch import Batch, Posts
from halfsight.feed.blind.fixed import clip, fixed, negative
from halfsight.feed.blind.layout import BLOCK, GROUP, SLOTS, WEIGHT_BITS
from halfsight.feed.blind.model import Gradient, Reading
from halfsight.feed.blind.settings import Settings
from halfsight.feed.features import FEATURES
from halfsight.feed.history import PASSED
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.narrow import NARROW_BITS, Narrow, narrowed, widened
from halfsight.mpc.products import ProductMasks, Products
from halfsight.mpc.ring import Ring
from halfsight.mpc.routing import GATHER, SCATTER
from halfsight.mpc.squares import SquareMasks, sums_of_squares

# Subscripts: users, dimensions, rows; blocks, posts a block, features.
ROW_SCORES = "people", "table", "ud,dr->ur"
_FEATURE_SCORES = "features", "weights", "bpf,f->bp"
_BY_USER = "by_row", "table", "ur,dr->ud"
_BY_TABLE = "movers", "by_row", "ud,ur->dr"
_BY_FEATURE = "coefficients", "features", "bp,bpf->bf"

_PART = fx.SCORE - WEIGHT_BITS  # of a post's words, publisher or features before weighting
_ERROR = fx.SCORE + 2  # ê is a clipped margin over 4
_SCALE = 12  # of public factors that depend on a user's number of groups


@dataclass(frozen=True, repr=False)
class _Forward:
    """What the model made of the batch."""

    products: Products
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
        backward = (_BY_USER, _BY_TABLE, _BY_FEATURE) if learns else ()
        self._product_masks = ProductMasks(
            (ROW_SCORES, _FEATURE_SCORES, *backward), tuple(zip("udrbpf", sizes, strict=True))
        )
        self._norm_masks = SquareMasks(tuple(half.layout.extent.picks for half in batch.halves))
        party.stock.expect(self._product_masks)
        self._routing = batch.route(party, GATHER + SCATTER if learns else GATHER)
        if learns:
            party.stock.expect(self._norm_masks)

    async def judge(self, model: Reading) -> Ring:
        """Shares of the users with most pairs in the right order, less those with most not."""
        party, batch, margins = self._party, self._batch, (await self._forward(model)).margins
        least, most = party.public(fixed([rules.MIN_MARGIN, rules.MAX_MARGIN], fx.SCORE))
        tests = np.stack([least - margins, least + margins, most - margins])
        right, wrong, wild = await negative(party, tests)
        sums = batch.by_user((right - wrong - 2 * wild).sum((1, 2)))
        better, worse = await negative(party, np.stack([-sums, sums]))
        votes: Ring = (better - worse).sum(keepdims=True)
        return votes

    async def learn(self, model: Reading, *, last: bool) -> Gradient:
        """Held-out groups move α alone, until the last epoch learns from them as from the rest."""
        party, groups = self._party, self._batch.groups
        forward = await self._forward(model)
        two = fixed(2, fx.SCORE)
        errors = await clip(party, party.public(two) - forward.margins, 0, 2 * two)
        pulls = np.concatenate([errors.sum(2, keepdims=True), -errors], axis=2)

        scales = np.repeat(fixed(groups**-0.5, _SCALE), groups).reshape(-1, BLOCK, 1)
        alpha = np.zeros(1, np.uint64)
        if not last:
            scales[:, -1] = 0
            if self._settings.alpha is None:
                alpha = await self._alpha_pull(pulls[:, -1], forward.publishers[:, -1])
        gradients = await self._backward(model, forward, (pulls * scales).ravel())
        return Gradient(*gradients, alpha, await self._score(errors[:, -1]))

    async def _forward(self, model: Reading) -> _Forward:
        party, posts = self._party, self._posts
        products = await Products.take(party, self._product_masks)
        await products.open(
            people=narrowed(model.people),
            table=model.table,
            features=posts.features,
            weights=model.weights,
        )
        slots = (await self._routing.gather(await products.multiply(ROW_SCORES))).reshape(-1, SLOTS)
        features = (await products.multiply(_FEATURE_SCORES)).ravel()
        parts = np.stack([slots[:, :-1].sum(1, dtype=np.uint32), slots[:, -1], features])
        wide = await widened(party, parts, fx.SCORE - _PART)

        slot_weights = np.stack(np.broadcast_arrays(posts.weights, model.alpha))
        scores = (await party.product(wide[:2], slot_weights)).sum(0) + (wide[2] << WEIGHT_BITS)
        scores, publishers = (x.reshape(-1, BLOCK, GROUP) for x in (scores, wide[1]))
        return _Forward(products, slot_weights, publishers, scores[..., :1] - scores[..., 1:])

    async def _score(self, errors: Ring) -> Ring:
        """A user's score is 1 - 4ê² over their held-out pairs, which is 0 on padding."""
        means = await self._held_out_mean(errors, errors, 2 * _ERROR)
        return await self._clipped_sum(
            self._party.public(fixed(1, fx.MEAN)) - 4 * means, rules.WORST_SCORE, 1
        )

    async def _alpha_pull(self, pulls: Ring, publishers: Ring) -> Ring:
        """α's gradient on held-out groups, where a publisher that was memorised is no help."""
        means = await self._held_out_mean(pulls, publishers, _ERROR + _PART)
        return await self._clipped_sum(means, -rules.ALPHA_PULL, rules.ALPHA_PULL)

    async def _held_out_mean(self, x: Ring, y: Ring, fraction_bits: int) -> Ring:
        """Each user's sum of x·y, given a line a block, over their number of held-out pairs."""
        party, batch = self._party, self._batch
        sums = batch.by_user((await party.product(x, y)).sum(1))
        means = sums * fixed(BLOCK / (batch.groups * PASSED), _SCALE)
        return await party.truncate(means, fraction_bits + _SCALE - fx.MEAN)

    async def _clipped_sum(self, means: Ring, low: float, high: float) -> Ring:
        """A sum over users, in which no bundle weighs more than another can."""
        clipped = await clip(self._party, means, *fixed([low, high], fx.MEAN))
        total: Ring = clipped.sum(keepdims=True)
        return total

    async def _backward(
        self, model: Reading, forward: _Forward, coefficients: Ring
    ) -> tuple[Ring, Narrow, Ring]:
        """Scatter the posts' coefficients into C. Returns C·Q, Cᵀ·P and the features' gradient."""
        party, products = self._party, forward.products
        weighted = await party.product(coefficients, forward.slot_weights)
        weighted = np.vstack([weighted, coefficients << WEIGHT_BITS])
        shift = _ERROR + _SCALE + WEIGHT_BITS - fx.COEFFICIENT
        words, publishers, plain = narrowed(await party.truncate(weighted, shift, to=NARROW_BITS))
        by_slot = np.repeat(words[:, None], SLOTS, axis=1)
        by_slot[:, -1] = publishers
        by_pick = await self._routing.sum_slots(by_slot.ravel())
        squares = await sums_of_squares(party, self._norm_masks, by_pick)

        by_row = await self._routing.to_rows(by_pick)
        await products.open(by_row=by_row, coefficients=plain.reshape(-1, BLOCK * GROUP))
        by_feature = self._batch.by_user(await products.multiply(_BY_FEATURE))
        features = await widened(party, by_feature, fx.FEATURE)
        users = await widened(party, await products.multiply(_BY_USER), fx.TABLE)
        gains = await self._gains(squares, features, model.people)

        # Scaling a user's vector here does what scaling their whole row of C would.
        gained = await party.product(gains[:, None], np.hstack([features, users, model.people]))
        features, users, people = np.hsplit(gained, [FEATURES, FEATURES + users.shape[1]])
        movers = await party.truncate(people, fx.USER + fx.GAIN - fx.MOVER, to=NARROW_BITS)
        await products.open(movers=narrowed(movers))
        table = await widened(party, await products.multiply(_BY_TABLE), fx.MOVER, NARROW_BITS)
        return users, narrowed(table), features.sum(0)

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
