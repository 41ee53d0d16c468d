"""Recovering words with no known post, from how often their symbols occur, alone and together."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from halfsight.bench.privacy.data import Words, marks
from halfsight.bench.privacy.decoding import Symbols
from halfsight.bench.privacy.scoring import Gain, deals
from halfsight.feed.posts import MAX_WORDS

_STAGES = 12, 25, 50, 100, 200, 400, 800
"""How many of the most frequent symbols are matched. Each stage starts from the one before."""
_PASSES = 4


def match(
    posts: Sequence[Words],
    owners: NDArray[np.integer],
    symbols: Sequence[Symbols],
    reference: Sequence[Words],
    random: np.random.Generator,
) -> Gain:
    """A post of n words gets n guesses: its decoded symbols, then the most frequent words."""
    frequent = _by_frequency(reference)
    rank = {word: place for place, word in enumerate(frequent)}
    key = dictionary(list(set(symbols)), reference)
    decoded = [sorted((key[s] for s in each if s in key), key=rank.__getitem__) for each in symbols]
    common = frequent[:MAX_WORDS]
    guesses = [list(dict.fromkeys(words + common)) for words in decoded]
    sizes = np.bincount(owners, [len(post) for post in posts]).clip(1)

    def score(named: Sequence[Sequence[Hashable]]) -> NDArray[np.float64]:
        pairs = zip(posts, named, strict=True)
        hits = [len(set(post).intersection(words[: len(post)])) for post, words in pairs]
        shares: NDArray[np.float64] = np.bincount(owners, hits) / sizes
        return shares

    dealt = [score([guesses[at] for at in deal]) for deal in deals(len(posts), random)]
    return Gain.of(score([common] * len(posts)), np.array(dealt))


def dictionary(seen: Sequence[Symbols], reference: Sequence[Words]) -> dict[Hashable, Hashable]:
    """The word for each frequent symbol that makes their co-occurrences most alike."""
    symbols, words = _by_frequency(seen), _by_frequency(reference)
    most = min(len(symbols), len(words), _STAGES[-1])
    if not most:
        return {}
    ours, theirs = _together(seen, most), _together(reference, most * 3 // 2)
    choice = np.zeros(0, np.int64)
    for size in sorted({min(stage, most) for stage in _STAGES}):
        for _ in range(_PASSES):
            left = ours[:size, : len(choice)].copy()
            right = theirs[: size * 3 // 2, choice]
            costs = np.square(left).sum(1)[:, None] + np.square(right).sum(1) - 2 * left @ right.T
            # A symbol's cell with itself would hold it to its present word, so leave that out.
            own = np.arange(len(choice))
            costs[own] -= np.square(left[own, own][:, None] - right.T)
            costs[:, choice] -= np.square(left - right[choice, own])
            costs[own, choice] += np.square(left[own, own] - right[choice, own])
            costs += np.square(ours.diagonal()[:size, None] - theirs.diagonal()[: len(right)])
            choice = linear_sum_assignment(costs)[1]
    return {symbol: words[at] for symbol, at in zip(symbols, choice, strict=False)}


def _by_frequency(sets: Sequence[Collection[Hashable]]) -> list[Hashable]:
    return [thing for thing, _ in Counter(thing for each in sets for thing in each).most_common()]


def _together(sets: Sequence[Collection[Hashable]], most: int) -> NDArray[np.float64]:
    """The root of the share of sets that have both of two things. Roots even out the noise."""
    table = csr_array(marks(sets, most))
    roots: NDArray[np.float64] = np.sqrt((table.T @ table).toarray() / len(sets))
    return roots
