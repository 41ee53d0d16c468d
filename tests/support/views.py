"""Checks on what a server received and stored.

Shares are drawn from the operating system, so these checks are statistical. Each is set to fail
an honest run less than once in a million.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import stats

FALSE_ALARM = 1e-7


def by_source(view):
    """A recorded view as {source: [message, ...]}, each in the order received."""
    messages = defaultdict(list)
    for received in view:
        messages[received.source].append(received.data)
    return dict(messages)


def stored_bytes(folder):
    """The content of every file under a role's folder, its write-ahead log included."""
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return b"".join(path.read_bytes() for path in files)


def assert_uniform(data):
    """Byte values, and the differences of neighbours, are spread as in random bytes."""
    values = np.frombuffer(data, np.uint8)
    assert len(values) >= 2048, f"{len(values)} bytes are too few to judge"
    for name, sample in [("bytes", values), ("differences", np.diff(values))]:
        chance = stats.chisquare(np.bincount(sample, minlength=256)).pvalue
        assert chance > FALSE_ALARM, f"the {name} are not uniform (p = {chance:.1e})"


def assert_alike(first, second):
    """Two byte strings have one distribution of byte values, though it may not be uniform.

    For streams that mix masked values with framing or padding, which must not depend on the data.
    """
    counts = np.array(
        [np.bincount(np.frombuffer(data, np.uint8), minlength=256) for data in (first, second)]
    )
    chance = stats.chi2_contingency(counts[:, counts.sum(axis=0) > 0]).pvalue
    assert chance > FALSE_ALARM, f"the byte values differ (p = {chance:.1e})"


def assert_absent(secrets, blobs):
    """No secret occurs in any blob. Each must be long enough not to turn up by chance."""
    everything = b"".join(blobs)
    assert everything, "there is nothing to search"
    for secret in secrets:
        needle = secret.encode() if isinstance(secret, str) else bytes(secret)
        assert len(needle) >= 7, f"{secret!r} is too short to search for"
        assert needle not in everything, f"{secret!r} is there in the clear"


def assert_same_sizes(first, second):
    """Two runs received the same number of messages, of the same lengths in the same order."""
    assert first, "nothing was recorded"
    assert [len(message) for message in first] == [len(message) for message in second]


def assert_same_distribution(first, second):
    """Two samples, such as the bytes that each query took, could come from one distribution."""
    assert min(len(first), len(second)) >= 30, "the samples are too small to tell apart"
    chance = stats.ks_2samp(first, second).pvalue
    assert chance > FALSE_ALARM, f"the samples differ (p = {chance:.1e})"
