"""What a user gets of the model, for ranking on the device."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from halfsight.feed.posts import Post


@dataclass(frozen=True, repr=False, eq=False)
class VectorPrior:
    """The reader's p_u, their followees' d, and b. Each post brings its own vector."""

    reader: NDArray[np.float64]
    publishers: Mapping[str, NDArray[np.float32]]
    feature_weights: NDArray[np.float64]
    alpha: float
    publishers_matter: float = 1.0  # α is given here, so it says nothing of the community

    def words(self, post: Post) -> NDArray[np.float64]:
        """Only the mean of the words' vectors is known, so each word gets an equal part."""
        total = 0.0 if post.vector is None else float(self.reader @ post.vector)
        return np.full(len(post.words), total / max(len(post.words), 1))

    def publisher(self, name: str) -> float:
        vector = self.publishers.get(name)
        return 0.0 if vector is None else self.alpha * float(self.reader @ vector)
