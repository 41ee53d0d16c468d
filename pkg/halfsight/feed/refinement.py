"""A linear model of one reader's exact words and publishers, learned on the device.

The model corrects the servers' scores so that each reposted post wins its group: a softmax loss
with a ridge penalty. There are fewer posts than words, so it is solved for one coefficient a post.

No one penalty suits everybody. Some readers follow people and some follow subjects, and some are
served so well already that any correction is noise. So several penalties are tried, each is
judged on groups that it was not fitted to, and they are averaged by how likely they made those
groups. A short history cannot tell them apart, and stays near the first.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from halfsight.feed.features import FEATURES, values
from halfsight.feed.history import Group
from halfsight.feed.posts import Post, emphasis

Array = NDArray[np.float64]

# How far the scores of words, publishers and features may move, as variances.
_CANDIDATES = np.array(
    [
        (1.0, 0.5, 0.05),  # the usual reader
        (3.0, 0.02, 0.05),  # follows subjects
        (1.0, 1.5, 0.05),  # follows people
        (0.2, 0.1, 0.02),  # needs little correction
        (4.0, 0.7, 0.05),  # needs much
    ]
)
_ODDS = np.array([3, 1, 1, 1, 1])  # before any validation
_EVIDENCE = 0.5  # what a validation group counts for, since reposts are far from independent
# The servers learned from these same reposts, so their scores look surer here than they are.
_TRUST = 0.5
_FOLDS = 4
_STEPS = 12
_LONGEST_STEP = 1.5  # in score; beyond it the loss is too far from its quadratic model


@dataclass(frozen=True, repr=False, eq=False)
class Refinement:
    """What the reader's own history adds to the servers' scores."""

    word_scores: dict[str, float] = field(default_factory=dict)
    publisher_scores: dict[str, float] = field(default_factory=dict)
    feature_weights: Array = field(default_factory=lambda: np.zeros(FEATURES))

    def words(self, post: Post) -> Array:
        """What each of the post's words adds."""
        scores = self.word_scores
        return np.array([scores.get(word, 0.0) * w for word, w in emphasis(post.words).items()])

    def publisher(self, name: str) -> float:
        """What a publisher adds."""
        return self.publisher_scores.get(name, 0.0)


def learn(groups: Sequence[Group], prior: Callable[[Post], float], publishers: float) -> Refinement:
    """Fit to groups of one size, given the score that each post has already.

    `publishers`, from 0 to 1, scales how far the scores of publishers may move.
    """
    if not groups:
        return Refinement()
    posts = [post for group in groups for post in (group.reposted, *group.passed)]
    words, by_word = _matrix([emphasis(post.words) for post in posts])
    names, by_name = _matrix([{post.publisher: publishers**0.5} for post in posts])
    by_feature = values([post.features for post in posts])
    offsets = np.array([prior(post) for post in posts]).reshape(len(groups), -1)
    inputs: list[NDArray[np.floating]] = [by_word, by_name, by_feature]
    with _blas().limit(limits=1):  # Threads cost these small products far more than they save.
        kernels = np.array([each @ each.T for each in inputs])
        duals = _coefficients(kernels, _TRUST * offsets) / _TRUST
        of_words, of_names, of_features = (
            dual.astype(each.dtype) @ each for dual, each in zip(duals, inputs, strict=True)
        )
    return Refinement(
        dict(zip(words, of_words.tolist(), strict=True)),
        dict(zip(names, (publishers**0.5 * of_names).tolist(), strict=True)),
        of_features,
    )


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _coefficients(kernels: Array, offsets: Array) -> Array:
    """Each post's coefficient in each kernel, averaged over the candidates by validation.

    `offsets` is (groups, posts a group), with the reposted post first.
    """
    # Run f leaves out the f-th quarter of the history; the last run leaves out nothing.
    fold = np.arange(len(offsets)) * _FOLDS // len(offsets)
    fitted_on = fold != np.arange(_FOLDS + 1)[:, None]
    duals, scores = _solve(kernels, offsets, fitted_on)
    evidence = (np.log(_softmax(scores)[..., 0] + 1e-12) * ~fitted_on).sum((1, 2))
    belief = _softmax(np.log(_ODDS) + _EVIDENCE * evidence)
    mixed: Array = (_CANDIDATES.T * belief) @ duals[:, -1].reshape(len(_CANDIDATES), -1)
    return mixed


def _solve(kernels: Array, offsets: Array, fitted_on: NDArray[np.bool_]) -> tuple[Array, Array]:
    """Conjugate gradients for all candidates and runs at once: the duals, and the new scores.

    Both have the shape (candidates, runs, groups, posts a group).
    """
    shape = (len(_CANDIDATES), len(fitted_on), *offsets.shape)
    mask = fitted_on[:, :, None]
    wins = np.arange(offsets.shape[1]) == 0
    duals, direction, moves, last = (np.zeros(shape) for _ in range(4))
    scores = offsets + duals
    last_size = np.ones(())

    def total(terms: Array) -> Array:
        return np.asarray(terms.sum((2, 3), keepdims=True))

    for _ in range(_STEPS):
        chance = _softmax(scores)
        slope = (wins - chance) * mask - duals
        each = (slope.reshape(-1, offsets.size) @ kernels).reshape(len(kernels), *shape)
        effect = np.einsum("ck,kc...->c...", _CANDIDATES, each)
        carry = np.maximum(total((slope - last) * effect) / last_size, 0)
        last, last_size = slope, np.abs(total(slope * effect)) + 1e-12
        direction, moves = slope + carry * direction, effect + carry * moves
        spread = (moves - (chance * moves).sum(3, keepdims=True)) * mask
        curvature = np.abs(total(direction * moves + chance * spread**2)) + 1e-12
        longest = _LONGEST_STEP / (np.abs(spread).max((2, 3), keepdims=True) + 1e-12)
        step = np.clip(total(slope * moves) / curvature, -longest, longest)
        duals += step * direction
        scores += step * moves
    return duals, scores


def _softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    chances: Array = powers / powers.sum(-1, keepdims=True)
    return chances


def _matrix(rows: Sequence[Mapping[str, float]]) -> tuple[list[str], NDArray[np.float32]]:
    """The rows' keys, and the rows with one column a key."""
    columns: dict[str, int] = {}
    across = [columns.setdefault(key, len(columns)) for row in rows for key in row]
    down = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    matrix = np.zeros((len(rows), len(columns)), np.float32)
    matrix[down, across] = [value for row in rows for value in row.values()]
    return list(columns), matrix
