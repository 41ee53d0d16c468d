"""What a run is told, and the fixed rules that the protocol and its plaintext twin both follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from halfsight.errors import InvalidInputError

MIN_CHANGED = 20
"""Bundles that must be new or changed since the last release."""
MIN_SUPPORT = 5
"""Bundles that must touch a row for it to be released."""

STEP_USERS = 128
COMMON = 5 / 16
"""The first coordinate of every user. What it meets in the table is what everyone likes."""
START_SPREAD = 5 / 128
"""A user's other coordinates start as the sum of two uniform draws within this of zero."""
FEATURE_RATE = 1 / 5
"""Of the rate, for the mean gradient of the feature weights."""

GRADIENT_BOUNDS = 8, 16, 32
"""A user's gradient is halved past the first norm, again past the second, zeroed past the last."""
USER_BOUND = 4
"""It is also zeroed while the user's own vector, which multiplies it, has this norm or more."""

START_ALPHA = 0.7
MAX_ALPHA = 2
ALPHA_RATE = 6
ALPHA_PULL = 0.5
"""The most that one user's held-out groups add to α's gradient."""
MAX_MARGIN = 16
"""No sound model is this sure of a pair, so a wider margin counts as wrong."""

MAX_EPOCHS = 200
_MOST_TUNED_EPOCHS = 30
_WARM_UP = 4  # a model that starts near zero can look stalled for this many epochs
_PATIENCE = 2
_MIN_GAIN = 0.005


@dataclass(frozen=True)
class Settings:
    """An admin's choices. Where `epochs` or `alpha` is None, validation chooses."""

    dimensions: int = 32
    rate: float = 0.2
    regularisation: float = 0.5
    epochs: int | None = None
    alpha: float | None = None

    def __post_init__(self) -> None:
        for name, low, high in (
            ("dimensions", 2, 128),
            ("rate", 0.001, 100),
            ("regularisation", 0, 10),
            ("epochs", 1, MAX_EPOCHS),
            ("alpha", 0, MAX_ALPHA),
        ):
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InvalidInputError(f"{name} must be from {low} to {high}, not {value}")

    @property
    def decay(self) -> float:
        """The part of each vector that an epoch takes away."""
        return self.rate * self.regularisation

    def is_last(self, scores: Sequence[float]) -> bool:
        """Whether the epoch after these scores is the last, which learns from every group."""
        if self.epochs is not None:
            return len(scores) + 1 >= self.epochs
        best = 0
        for epoch, score in enumerate(scores):
            if score > scores[best] + _MIN_GAIN:
                best = epoch
        stalled = len(scores) - max(best + 1, _WARM_UP)
        return stalled >= _PATIENCE or len(scores) + 1 >= _MOST_TUNED_EPOCHS


def steps(users: int) -> Iterator[slice]:
    """The users of each step of an epoch, in parts as even as can be."""
    count = -(-users // STEP_USERS)
    return (slice(*ends) for ends in pairwise(users * at // count for at in range(count + 1)))
