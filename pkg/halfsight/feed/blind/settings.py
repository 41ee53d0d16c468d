"""What a run is told, and the fixed rules that the protocol and its plaintext twin both follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from halfsight.errors import InvalidInputError

MIN_CHANGED = 20
"""Bundles that must be new or changed since the last release."""
MIN_SUPPORT = 5
"""Bundles that must touch a row for it to be learned. Zeroing it only at release would not do:
a bundle that read such a row would draw its owner's vector to those of the row's few users."""

STEP_USERS = 128
"""The most that a server or one worker takes in a step."""
_MIN_STEPS = 8  # an epoch, for steps to be made of several full batches
_MAX_BATCHES = 256  # a step, so that their gradients add up within the ring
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
MOVE_BOUNDS = 0.5, 2, 8
"""The move of a user's or a row's vector is quartered past each of these norms. Where many pairs
or many users agree, a whole move would overshoot."""

START_ALPHA = 0.7
MAX_ALPHA = 2
ALPHA_PULL = 0.25
"""The most that one user's held-out groups add to α's gradient."""
WORST_SCORE = -0.5
"""The least that one user's validation score counts for. The best is 1, and a coin gets 0."""
MIN_MARGIN, MAX_MARGIN = 1 / 64, 16
"""In the final check, a narrower margin may be rounding and counts as a tie. A wider one counts as
wrong, since no sound model is so sure."""

MAX_EPOCHS = 200
_MOST_TUNED_EPOCHS = 30
_WARM_UP = 4
_TAKE_OFF = 0.05  # a model starts near zero, and can look stalled until its score is this far off
_MIN_GAIN = 0.02  # of the score, an epoch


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
        if len(scores) < _WARM_UP:
            return False
        size, gain = abs(scores[-1]), scores[-1] - scores[-2]
        stalled = size > _TAKE_OFF and gain < _MIN_GAIN * size
        return stalled or len(scores) + 1 >= _MOST_TUNED_EPOCHS


def alpha_rate(users: int) -> float:
    """For the sum of a step's pulls on α. Where users are few, none may move it far."""
    return 8 / max(users, 96)


def steps(users: int, hands: int = 1) -> list[slice]:
    """The users of each step of an epoch. With enough of them, a step is a batch for each hand."""
    batches = min(max(users // (STEP_USERS * _MIN_STEPS), 1), hands, _MAX_BATCHES)
    return parts(slice(0, users), -(-users // (STEP_USERS * batches)))


def parts(users: slice, most: int) -> list[slice]:
    """These users, cut as evenly as can be."""
    count = min(most, size := users.stop - users.start)
    ends = (users.start + size * at // count for at in range(count + 1))
    return [slice(*pair) for pair in pairwise(ends)]
