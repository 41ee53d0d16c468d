"""The 14 explicit features of pTwitterRec's Table 1, on fixed public scales.

A feature is a small integer, its level, and the model reads `level * FEATURE_STEP`. No scale
depends on anyone's data, so levels mean the same on every device and can travel as shares.
"""

from collections.abc import Sequence
from math import log2, sqrt

import numpy as np
from numpy.typing import NDArray

from halfsight.feed.tokens import Tokens

NAMES = (
    "followees in common",
    "your mentions of the publisher",
    "you follow each other",
    "reposts by others",
    "mentions of the publisher",
    "the publisher's followees",
    "the publisher's followers",
    "the publisher's posts",
    "like your posts",
    "like your reposts",
    "your hashtags",
    "length",
    "hashtags",
    "links",
)
FEATURES = len(NAMES)
SOCIAL = 8
"""The first eight come from the SP, and the rest from the reader's device."""
NO_SOCIAL = bytes(SOCIAL)

FEATURE_BITS = 6
MAX_LEVEL = (1 << FEATURE_BITS) - 1
FEATURE_STEP = 1 / 16


def social_features(
    *,
    shared_followees: int,
    reader_followees: int,
    publisher_followees: int,
    publisher_followers: int,
    mentions_by_reader: int,
    friends: bool,
    reposts_by_others: int,
    publisher_mentions: int,
    publisher_posts: int,
) -> bytes:
    """The SP's eight levels for one post and one reader.

    `reposts_by_others` leaves out the reader's own repost, which is the thing to be predicted.
    """
    either = reader_followees + publisher_followees - shared_followees
    return bytes(
        (
            _share(shared_followees / max(either, 1)),
            _count(mentions_by_reader, 8),
            16 * friends,
            # Kept small: samples have had days to gather reposts, and posts to rank have not.
            _count(reposts_by_others, 2),
            _count(publisher_mentions, 3),
            _count(publisher_followees, 4),
            _count(publisher_followers, 4),
            _count(publisher_posts, 4),
        )
    )


def text_features(
    tokens: Tokens, *, like_posts: float, like_reposts: float, own_hashtags: int
) -> bytes:
    """The device's six levels. The two likenesses run from 0 to 1."""
    return bytes(
        (
            _share(like_posts),
            _share(like_reposts),
            _count(own_hashtags, 8),
            _count(tokens.length, 6),
            _count(len(tokens.hashtags), 8),
            _count(tokens.links, 8),
        )
    )


def values(levels: Sequence[bytes]) -> NDArray[np.float64]:
    """The model's inputs, one row for each post's 14 levels."""
    flat = np.frombuffer(b"".join(levels), np.uint8)
    return flat.reshape(len(levels), FEATURES).astype(np.float64) * FEATURE_STEP


def _count(count: int, per_doubling: int) -> int:
    return min(round(per_doubling * log2(1 + count)), MAX_LEVEL)


def _share(share: float) -> int:
    """Most shares are near zero, so the scale is finest there."""
    return min(round(MAX_LEVEL * sqrt(share)), MAX_LEVEL)
