"""The two halves of the model, and equations 4 to 9 of the paper.

    y(u, k) = b·r(u, k) + p_u·(mean of q_w over k's words + α·d of k's publisher)

A step adds up the negative gradients of a batch of pairs, all taken at the same point. Every pair
touches b, so b takes their mean. One user's pairs count for at most `PAIRS_A_USER` together, or
they would overshoot and take everyone's vectors along. A batch of one is the paper's stochastic
gradient descent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import expit

from halfsight.feed.features import FEATURES
from halfsight.feed.split.settings import START_DEVIATION, Settings
from halfsight.mpc.prg import Prg

PAIRS_A_USER = 4

Array = NDArray[np.float64]
Indexes = NDArray[np.integer[Any]]


@dataclass(frozen=True, repr=False, eq=False)
class Pairs:
    """The SP's view of tuples ⟨u, k, h⟩, in which u reposted k and passed over h."""

    users: Indexes
    publishers: Indexes
    """One row a pair: k's, then h's."""
    posts: Indexes
    """Where k's and h's sealed lists are, in the same shape."""
    leads: Array
    """r(u, k) - r(u, h)."""

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: Indexes) -> Self:
        return type(self)(
            self.users[rows], self.publishers[rows], self.posts[rows], self.leads[rows]
        )


class PeopleHalf:
    """Held by the SP: b, and p_u and d_u for each user."""

    def __init__(self, users: int, publishers: int, settings: Settings, random: Prg) -> None:
        self._settings = settings
        self.b = np.zeros(FEATURES)
        self.p = _start(users, settings, random)
        self.d = _start(publishers, settings, random)

    def step(self, pairs: Pairs, differences: Array) -> tuple[Array, Array]:
        """Step (b), given the WS's differences. Returns each pair's margin, and its ê·p_u."""
        rate, decay, alpha = (
            self._settings.rate,
            self._settings.regularisation,
            self._settings.alpha,
        )
        p, d = self.p[pairs.users], self.d[pairs.publishers]
        lead = differences + alpha * (d[:, 0] - d[:, 1])
        margins = pairs.leads @ self.b + (p * lead).sum(1)
        _, user, counts = np.unique(pairs.users, return_inverse=True, return_counts=True)
        error = (expit(-margins) * np.minimum(1, PAIRS_A_USER / counts[user]))[:, None]
        pulls = error * p
        np.add.at(self.p, pairs.users, rate * (error * lead - decay * p))
        both = np.stack([pulls, -pulls], axis=1)
        np.add.at(self.d, pairs.publishers, rate * (alpha * both - decay * d))
        self.b += rate * ((error * pairs.leads).mean(0) - decay * self.b)
        return margins, pulls


class WordHalf:
    """Held by the WS: q_w for each word of some posts. Words and posts are known by number."""

    def __init__(
        self, posts: Sequence[Indexes], words: int, settings: Settings, random: Prg
    ) -> None:
        self._settings = settings
        self.q = _start(words, settings, random)
        lengths = np.array([len(post) for post in posts], int)
        columns = np.concatenate(posts)
        weights = 1 / np.repeat(lengths, lengths)
        starts = np.append(0, lengths.cumsum())
        self._means = csr_array((weights, columns, starts), (len(posts), words))

    def differences(self, posts: Indexes) -> Array:
        """Step (a): for each pair, the mean of k's word vectors less the mean of h's."""
        means: Array = self._means[posts.ravel()] @ self.q
        return means[0::2] - means[1::2]

    def step(self, posts: Indexes, pulls: Array) -> None:
        """Step (c), given each pair's ê·p_u."""
        means = self._means[posts.ravel()]
        words, columns, counts = np.unique(means.indices, return_inverse=True, return_counts=True)
        touched = csr_array((means.data, columns, means.indptr), (posts.size, len(words)))
        both = np.stack([pulls, -pulls], axis=1).reshape(posts.size, -1)
        decay = self._settings.regularisation * counts[:, None] * self.q[words]
        self.q[words] += self._settings.rate * (touched.T @ both - decay)


def _start(count: int, settings: Settings, random: Prg) -> Array:
    uniform = random.array((count, settings.dimensions), np.int32) / 2**31
    start: Array = uniform * 3**0.5 * START_DEVIATION
    return start
