"""The `blind` model trained in the clear, in floating point: what the protocol must track."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from halfsight.feed.blind import settings as rules
from halfsight.feed.blind.bundle import Sample
from halfsight.feed.blind.layout import BLOCK, GROUP, MIN_ROWS, SLOTS, WEIGHT_BITS
from halfsight.feed.blind.settings import Settings
from halfsight.feed.features import FEATURE_STEP, FEATURES
from halfsight.feed.history import PASSED, Group
from halfsight.feed.ranker import RowPrior
from halfsight.mpc.routes import EMPTY

Floats = NDArray[np.float64]


@dataclass(repr=False)
class Model:
    """P, Q, the feature weights and α, with each epoch's validation score."""

    people: Floats
    table: Floats
    weights: Floats
    alpha: float
    scores: list[float] = field(default_factory=list)

    def prior(self, user: int | None) -> RowPrior:
        """What the user of this bundle is given, or with None a user who has no bundle."""
        scores = rules.COMMON * self.table[:, 0] if user is None else self.table @ self.people[user]
        return RowPrior(scores, self.weights, self.alpha)


def train(
    histories: Sequence[Sequence[Group]], settings: Settings | None = None, rows: int = MIN_ROWS
) -> Model:
    """Train on each user's groups."""
    settings = settings or Settings()
    start = new_start(len(histories), settings)
    return fit([Sample.of(groups, rows) for groups in histories], settings, start)


def new_start(users: int, settings: Settings) -> Floats:
    """Users' vectors, drawn as the two servers draw them."""
    shape = 2, users, settings.dimensions
    parts = np.random.default_rng().uniform(-rules.START_SPREAD, rules.START_SPREAD, shape)
    start: Floats = parts.sum(0)
    return start


def fit(
    samples: Sequence[Sample],
    settings: Settings,
    start: Floats,
    after_step: Callable[[Model], None] = lambda model: None,
) -> Model:
    """Train from these users' vectors."""
    rows = samples[0].layout.rows
    alpha = rules.START_ALPHA if settings.alpha is None else settings.alpha
    model = Model(start.copy(), np.zeros((rows, settings.dimensions)), np.zeros(FEATURES), alpha)
    model.people[:, 0] = rules.COMMON
    touched = [np.unique(sample.reads[sample.reads != EMPTY]) for sample in samples]
    rare = np.bincount(np.concatenate(touched), minlength=rows) < rules.MIN_SUPPORT
    last = False
    while not last:
        last = settings.is_last(model.scores)
        total = 0.0
        for users in rules.steps(len(samples)):
            total += _step(model, samples, users, settings, last)
            after_step(model)
            model.table[rare] = 0
        model.scores.append(total / len(samples))
    return model


def _step(
    model: Model, samples: Sequence[Sample], users: slice, settings: Settings, last: bool
) -> float:
    """Learn from these users, and return the sum of their validation scores."""
    people = model.people[users].copy()
    parts = [
        _gradient(model, sample, scores, last)
        for sample, scores in zip(samples[users], people @ model.table.T, strict=True)
    ]
    by_row, by_feature, pulls, marks = map(np.array, zip(*parts, strict=True))
    norms = np.sqrt(np.square(by_row).sum(1) + np.square(by_feature).sum(1))
    gains = np.array([1, 1 / 2, 1 / 4, 0])[np.searchsorted(rules.GRADIENT_BOUNDS, norms, "right")]
    gains *= settings.rate * (np.linalg.norm(people, axis=1) < rules.USER_BOUND)
    by_row *= gains[:, None]

    model.people[users, 1:] += _cut(by_row @ model.table[:, 1:]) - settings.decay * people[:, 1:]
    model.table += _cut(by_row.T @ people) - (users.start == 0) * settings.decay * model.table
    model.weights += rules.FEATURE_RATE * gains @ by_feature / len(people)
    if settings.alpha is None and not last:
        pull = pulls.clip(-rules.ALPHA_PULL, rules.ALPHA_PULL).sum() * rules.alpha_rate(len(people))
        model.alpha = float(np.clip(model.alpha + pull, 0, rules.MAX_ALPHA))
    return float(marks.sum())


def _cut(moves: Floats) -> Floats:
    norms = np.linalg.norm(moves, axis=1, keepdims=True)
    cut: Floats = moves / 4 ** np.searchsorted(rules.MOVE_BOUNDS, norms)
    return cut


def _gradient(
    model: Model, sample: Sample, scores: Floats, last: bool
) -> tuple[Floats, Floats, float, float]:
    """One user's gradient by row, by feature and by α, and their validation score."""
    groups, rows = sample.layout.groups, sample.layout.rows
    held = np.arange(groups) % BLOCK == BLOCK - 1
    read = np.append(scores, 0)[sample.reads]
    slot_weights = np.repeat(sample.weights[:, None] / 2**WEIGHT_BITS, SLOTS, axis=1)
    slot_weights[:, -1] = model.alpha
    features = sample.features * FEATURE_STEP

    posts = ((read * slot_weights).sum(1) + features @ model.weights).reshape(groups, GROUP)
    margins = posts[:, :1] - posts[:, 1:]
    errors = np.clip(1 / 2 - margins / 4, 0, 1)
    pulls = np.hstack([errors.sum(1, keepdims=True), -errors])
    coefficients = (pulls * (~held | last)[:, None]).ravel() / np.sqrt(groups)
    by_slot = coefficients[:, None] * slot_weights
    by_row = np.bincount(sample.reads.ravel() - EMPTY, by_slot.ravel(), rows + 1)[1:]

    by_alpha = (pulls * read[:, -1].reshape(groups, GROUP))[held].sum() / (held.sum() * PASSED)
    score = max(1 - 4 * np.square(errors[held]).mean(), rules.WORST_SCORE)
    return by_row.astype(np.float64), coefficients @ features, by_alpha, score
