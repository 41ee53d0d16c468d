"""Whether a view adds anything to what a server is allowed to know.

An analysis runs once on the real view. It then runs on several *decoys*: the same view, dealt out
to the wrong people or posts. A decoy has all the sizes and statistics of the view and says nothing
of anyone, so with it the analysis knows only the server's row of the leakage table. If the view
says nothing either, its score is one more draw among the decoys'. The score with no view at all is
shown too, but is no fair test: an analysis loses by trusting noise, and that could hide a leak.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import t

from halfsight.bench.report import Spread

DECOYS = 19
CONFIDENCE = 0.95


def deals(count: int, random: np.random.Generator) -> NDArray[np.int64]:
    """Whose view each unit gets: first its own, then one row for each decoy."""
    return np.array([np.arange(count), *(random.permutation(count) for _ in range(DECOYS))])


@dataclass(frozen=True)
class Gain:
    """An analysis's mean score with the row alone, with a decoy too, and with the view."""

    row: float
    decoy: float
    view: float
    error: float
    """The standard error of the view's lead over the decoys."""
    units: int

    @classmethod
    def of(cls, alone: NDArray[np.floating], scores: NDArray[np.floating]) -> Self:
        """From independent units' scores, with the row alone and under each deal.

        The decoys' spread covers the luck of the masks, and the units' that of the sample. Each
        includes most of the other, so the larger is taken and not their sum.
        """
        real, decoys = scores[0], scores[1:]
        between_decoys = decoys.mean(1).std(ddof=1) * math.sqrt(1 + 1 / len(decoys))
        between_units = (real - decoys.mean(0)).std(ddof=1) / math.sqrt(len(real))
        error = max(between_decoys, between_units)
        row, decoy, view = (float(each.mean()) for each in (alone, decoys, real))
        return cls(row, decoy, view, float(error), len(real))

    def interval(self, comparisons: int = 1) -> Spread:
        """Bonferroni's: so many of these all hold at once with the stated confidence."""
        reach = self.error * float(t.isf((1 - CONFIDENCE) / 2 / comparisons, DECOYS - 1))
        gain = round(self.view - self.decoy, 9)  # equal scores must not differ by rounding
        return Spread(gain, gain - reach, gain + reach)
