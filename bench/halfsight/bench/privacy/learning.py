"""Recovering secrets with the help of known examples.

The server is told the secrets of half the people or posts, and guesses the other half's; then the
halves swap. It fits a ridge regression on the best channel of its row of the leakage table. From
the channels of its view it takes the one that best matches what is left unexplained, and fits a
second regression on that. Leave-one-out errors choose each penalty.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from halfsight.bench.privacy.data import Marks
from halfsight.bench.privacy.scoring import Gain, deals
from halfsight.bench.privacy.views import Channel

_PENALTIES = 0.03, 0.3, 3, 30

_Floats = NDArray[np.floating]
_Units = NDArray[np.int64]


def learn(
    secrets: Marks,
    row: Sequence[Channel],
    view: Iterable[Channel],
    random: np.random.Generator,
) -> Gain:
    """A unit with n secrets gets n guesses, and scores the share of them that are right."""
    count = len(secrets)
    first, second = np.array_split(random.permutation(count), 2)
    halves = (first, second), (second, first)
    allowed = [_kernel(channel) for channel in (np.zeros((count, 1)), *row)]
    starts = []
    for known, asked in halves:
        mean = secrets[known].mean(0)
        fits = [_ridge(kernel, known, asked, secrets[known] - mean) for kernel in allowed]
        unexplained, guesses = min(fits, key=lambda fit: np.square(fit[0]).sum())
        starts.append((unexplained, guesses + mean))

    dealt = deals(count, random)
    cases = [(deal, half) for deal in range(len(dealt)) for half in range(len(halves))]
    # A channel is promising if units with alike rows in it have alike errors.
    patterns = np.zeros((len(cases), count, count), np.float32)
    for pattern, (deal, half) in zip(patterns, cases, strict=True):
        holders, errors = dealt[deal, halves[half][0]], starts[half][0]
        pattern[np.ix_(holders, holders)] = errors @ errors.T
        np.fill_diagonal(pattern, 0)
    best, chosen = np.full(len(cases), -np.inf), [allowed[0]] * len(cases)
    for kernel in map(_kernel, view):
        spread = np.square(kernel).sum() - np.square(kernel.diagonal()).sum()
        if spread > 0:
            promise = patterns.reshape(len(cases), -1) @ kernel.ravel() / np.sqrt(spread)
            for case in np.flatnonzero(promise > best):
                best[case], chosen[case] = promise[case], kernel

    alone, scores = np.zeros(count), np.zeros(dealt.shape)
    for (_, asked), (_, guesses) in zip(halves, starts, strict=True):
        alone[asked] = _hits(guesses, secrets[asked])
    for (deal, half), kernel in zip(cases, chosen, strict=True):
        (known, asked), (unexplained, guesses) = halves[half], starts[half]
        _, more = _ridge(kernel, dealt[deal, known], dealt[deal, asked], unexplained)
        scores[deal, asked] = _hits(guesses + more, secrets[asked])
    return Gain.of(alone[secrets.any(1)], scores[:, secrets.any(1)])


def _kernel(channel: Channel) -> _Floats:
    """Inner products of the centred rows, scaled so that the diagonal's mean is one."""
    rows = channel.astype(np.float32)
    rows -= rows.mean(0)
    products: _Floats = rows @ rows.T
    products /= products.diagonal().mean() or 1
    return products


def _ridge(
    kernel: _Floats, known: _Units, asked: _Units, targets: _Floats
) -> tuple[_Floats, _Floats]:
    """The leave-one-out errors on the known units, and the predictions for those asked."""
    among = kernel[np.ix_(known, known)]
    errors, weights = targets, np.zeros_like(targets)
    for penalty in _PENALTIES if among.any() else ():
        inverse = np.linalg.inv(among + penalty * np.eye(len(known), dtype=np.float32))
        fitted = inverse @ targets
        left_out = fitted / inverse.diagonal()[:, None]
        if np.square(left_out).sum() < np.square(errors).sum():
            errors, weights = left_out, fitted
    return errors, kernel[np.ix_(asked, known)] @ weights


def _hits(guesses: _Floats, secrets: Marks) -> _Floats:
    counts = secrets.sum(1)
    ranked = np.take_along_axis(secrets, np.argsort(-guesses, axis=1), axis=1)
    hits = (ranked * (np.arange(secrets.shape[1]) < counts[:, None])).sum(1)
    shares: _Floats = hits / counts.clip(1)
    return shares
