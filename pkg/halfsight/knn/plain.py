"""The plaintext rule that every method must equal."""

from collections.abc import Collection, Sequence

import numpy as np

from halfsight.knn.shape import check_k


def classify(
    rows: Sequence[Collection[int]],
    labels: Sequence[int],
    queries: Sequence[Collection[int]],
    k: int,
    classes: int,
) -> list[int]:
    """For each query, the class most common among the first k rows by (distance, row order).

    Two empty sets are at distance 0. A tied vote goes to the first class, and a label outside
    the classes votes for nobody.
    """
    check_k(k, len(rows))
    sets = [set(row) for row in rows]
    sizes = np.array([len(row) for row in sets])
    owners = np.repeat(np.arange(len(sets)), sizes)
    items = np.fromiter((item for row in sets for item in row), np.int64, len(owners))
    voters = np.asarray(labels)
    answers = []
    for query in map(set, queries):
        shared = np.bincount(owners[np.isin(items, list(query))], minlength=len(sets))
        union = sizes + len(query) - shared
        # Division is correctly rounded, so equal fractions tie and those this small never merge.
        similarity = np.divide(shared, union, out=np.ones(len(sets)), where=union > 0)
        nearest = np.argsort(-similarity, kind="stable")[:k]
        answers.append(int(np.bincount(voters[nearest], minlength=classes)[:classes].argmax()))
    return answers
