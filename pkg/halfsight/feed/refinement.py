"""A linear model of one reader's exact words and publishers, learned on the device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from halfsight.feed.features import FEATURES, values
from halfsight.feed.history import Group
from halfsight.feed.posts import Post


@dataclass(frozen=True, repr=False, eq=False)
class Refinement:
    """What the reader's own history adds to the servers' scores."""

    word_scores: dict[str, float] = field(default_factory=dict)
    publisher_scores: dict[str, float] = field(default_factory=dict)
    feature_weights: NDArray[np.float64] = field(default_factory=lambda: np.zeros(FEATURES))

    def words(self, post: Post) -> NDArray[np.float64]:
        return post.weight * np.array([self.word_scores.get(word, 0.0) for word in post.words])

    def publisher(self, name: str) -> float:
        return self.publisher_scores.get(name, 0.0)


def refine(groups: Sequence[Group], prior: Callable[[Post], float]) -> Refinement:
    """Ridge regression on what the prior leaves unexplained in each group."""
    if not groups:
        return Refinement()
    posts = [post for group in groups for post in (group.reposted, *group.passed)]
    words = {w: i for i, w in enumerate(dict.fromkeys(w for post in posts for w in post.words))}
    names = {
        n: i for i, n in enumerate(dict.fromkeys(post.publisher for post in posts), len(words))
    }
    inputs = np.zeros((len(posts), len(words) + len(names) + FEATURES))
    for row, post in zip(inputs, posts, strict=True):
        row[[words[word] for word in post.words]] = post.weight
        row[names[post.publisher]] = 1
    inputs[:, -FEATURES:] = values([post.features for post in posts])
    inputs -= inputs.mean(0)
    targets = -np.array([prior(post) for post in posts])
    targets[:: len(posts) // len(groups)] += 4
    fitted = np.linalg.solve(inputs @ inputs.T + 5 * np.eye(len(posts)), targets) @ inputs
    return Refinement(
        {word: fitted[index] for word, index in words.items()},
        {name: fitted[index] for name, index in names.items()},
        fitted[-FEATURES:],
    )
