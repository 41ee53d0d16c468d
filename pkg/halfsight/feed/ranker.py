"""Rank posts on the device: the servers' model, refined on the reader's own history."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from halfsight.feed.features import FEATURES, NAMES, values
from halfsight.feed.history import History
from halfsight.feed.posts import Delivered, Post, publisher_row, word_row
from halfsight.feed.refinement import learn


class Prior(Protocol):
    """What the servers' model says about one reader."""

    @property
    def feature_weights(self) -> NDArray[np.float64]:
        """The weight of each feature's value."""

    @property
    def publishers_matter(self) -> float:
        """From 0 to 1: how much the servers found that taste follows publishers; 1 if unknown."""

    def words(self, post: Post) -> NDArray[np.float64]:
        """What each of the post's words adds to its score."""

    def publisher(self, name: str) -> float:
        """What a publisher adds to a score."""


@dataclass(frozen=True, repr=False, eq=False)
class RowPrior:
    """A `blind` release: the reader's score for each row of the shared table."""

    scores: NDArray[np.float64]
    feature_weights: NDArray[np.float64]
    alpha: float

    @property
    def publishers_matter(self) -> float:
        # Validation takes α near 0.5 where only words matter, and past 0.85 where publishers do.
        return max(min(self.alpha / 0.85, 1.0) ** 4, 0.05)

    def words(self, post: Post) -> NDArray[np.float64]:
        rows = len(self.scores)
        return post.weight * self.scores[[word_row(word, rows) for word in post.words]]

    def publisher(self, name: str) -> float:
        return self.alpha * float(self.scores[publisher_row(name, len(self.scores))])


@dataclass(frozen=True, repr=False)
class Explanation:
    """The parts that add up to a score. Lists run from the largest lift down."""

    score: float
    words: list[tuple[str, float]]
    publisher: float
    features: list[tuple[str, float]]


class Ranker:
    """Scores posts for one reader. It learns when made, so keep it until its inputs change."""

    def __init__(self, history: History, prior: Prior | None = None, *, refine: bool = True):
        self._history = history
        self._prior = prior or RowPrior(np.zeros(1), np.zeros(FEATURES), 1.0)
        groups = history.wide_groups if refine else []
        self._own = learn(groups, self._prior_score, self._prior.publishers_matter)
        self._feature_weights = self._prior.feature_weights + self._own.feature_weights

    def scores(self, posts: Sequence[Delivered]) -> NDArray[np.float64]:
        """A finite score for each post; higher is better."""
        analysed = list(map(self._history.analyse, posts))
        features = values([post.features for post in analysed]) * self._feature_weights
        texts = [self._words(post).sum() + self._publisher(post) for post in analysed]
        scores: NDArray[np.float64] = features.sum(axis=1) + texts
        return scores

    def explain(self, post: Delivered) -> Explanation:
        """Why the post scores as it does."""
        analysed = self._history.analyse(post)
        words, publisher = self._words(analysed), self._publisher(analysed)
        features = values([analysed.features])[0] * self._feature_weights
        return Explanation(
            float(words.sum() + publisher + features.sum()),
            _largest_first(analysed.words, words),
            publisher,
            _largest_first(NAMES, features),
        )

    def _prior_score(self, post: Post) -> float:
        prior = self._prior
        features = values([post.features])[0] @ prior.feature_weights
        return float(prior.words(post).sum() + prior.publisher(post.publisher) + features)

    def _words(self, post: Post) -> NDArray[np.float64]:
        return self._prior.words(post) + self._own.words(post)

    def _publisher(self, post: Post) -> float:
        return self._prior.publisher(post.publisher) + self._own.publisher(post.publisher)


def _largest_first(names: Sequence[str], parts: NDArray[np.float64]) -> list[tuple[str, float]]:
    return sorted(zip(names, parts.tolist(), strict=True), key=lambda part: -part[1])
