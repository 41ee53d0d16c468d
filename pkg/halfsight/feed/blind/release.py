"""What one user is given: a score for each row, the feature weights and α, in two shares."""

import numpy as np

from halfsight.errors import ProtocolError
from halfsight.feed.blind.layout import MIN_ROWS, WEIGHT_BITS
from halfsight.feed.features import FEATURES
from halfsight.feed.ranker import RowPrior

SCORE_BITS = 20
FEATURE_WEIGHT_BITS = 16
_VERSION = b"\x01"
_TYPE = np.dtype("<i4")


def encode(numbers: np.ndarray) -> bytes:
    """One server's share of a release, or the release itself."""
    return _VERSION + numbers.astype(_TYPE).tobytes()


def join(front: bytes, back: bytes) -> bytes:
    """The release behind the servers' shares. Run by the client."""
    if len(front) != len(back):
        raise ProtocolError("the servers sent shares of different models")
    return encode(_numbers(front) + _numbers(back))


def prior(release: bytes) -> RowPrior:
    """A release, as the device's ranker takes it."""
    scores, weights, alpha = np.split(_numbers(release), [-FEATURES - 1, -1])
    return RowPrior(
        scores / 2**SCORE_BITS, weights / 2**FEATURE_WEIGHT_BITS, float(alpha[0]) / 2**WEIGHT_BITS
    )


def _numbers(data: bytes) -> np.ndarray:
    count, rest = divmod(len(data) - len(_VERSION), _TYPE.itemsize)
    if not data.startswith(_VERSION) or rest or count <= MIN_ROWS + FEATURES:
        raise ProtocolError("the model is in an unknown format: update the client")
    return np.frombuffer(data, _TYPE, offset=len(_VERSION))
