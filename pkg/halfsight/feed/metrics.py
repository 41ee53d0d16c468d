"""Ranking quality."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from halfsight.errors import InvalidInputError


def mean_average_precision(
    users: Sequence[str], reposted: Sequence[bool], scores: ArrayLike
) -> float:
    """The mean, over users who reposted anything, of the average precision of their rows.

    Equal scores take a random order, the same in every run, so the rows' order earns nothing.
    """
    shuffled = np.random.default_rng(0).permutation(len(users))
    ranked = shuffled[np.argsort(-np.asarray(scores, float)[shuffled], kind="stable")]
    hits = defaultdict(list)
    for row in ranked.tolist():
        hits[users[row]].append(reposted[row])
    ranks = [np.flatnonzero(marks) + 1 for marks in hits.values() if any(marks)]
    if not ranks:
        raise InvalidInputError("no row is marked as reposted, so there is no precision to measure")
    return float(np.mean([np.mean(np.arange(1, len(rank) + 1) / rank) for rank in ranks]))
