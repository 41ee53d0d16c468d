"""A user's training groups: padded, routed and split between the two servers."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from halfsight.errors import InvalidInputError
from halfsight.feed.blind.layout import BLOCK, GROUP, SLOTS, WEIGHT_BITS, Layout
from halfsight.feed.features import FEATURE_BITS, FEATURES
from halfsight.feed.history import MAX_GROUPS, Group
from halfsight.feed.posts import publisher_row, word_row
from halfsight.mpc import routes
from halfsight.mpc.prg import SEED_BYTES, Prg, new_seed

_VERSION = 1
_HEADER = struct.Struct("<BIH")  # version, rows, groups
HEADER_BYTES = _HEADER.size


@dataclass(frozen=True, repr=False, eq=False)
class Sample:
    """A bundle in the clear, a post to a line. A padding post is all empty slots and zeros."""

    layout: Layout
    reads: NDArray[np.int64]
    """The row that each slot reads."""
    weights: NDArray[np.uint8]
    features: NDArray[np.uint8]

    @classmethod
    def of(cls, groups: Sequence[Group], rows: int) -> Self:
        """The latest groups, in random places, so that each is as likely to be held out."""
        groups = groups[-MAX_GROUPS:]
        layout = Layout(rows, -(-len(groups) // BLOCK) * BLOCK)
        reads = np.full((layout.posts, SLOTS), routes.EMPTY)
        weights = np.zeros(layout.posts, np.uint8)
        features = np.zeros((layout.posts, FEATURES), np.uint8)
        for group, place in zip(groups, Prg(new_seed()).permutation(layout.groups), strict=False):
            for line, post in enumerate((group.reposted, *group.passed), place * GROUP):
                reads[line, : len(post.words)] = [word_row(word, rows) for word in post.words]
                reads[line, -1] = publisher_row(post.publisher, rows)
                weights[line] = min(round(post.weight * 2**WEIGHT_BITS), 2**WEIGHT_BITS - 1)
                features[line] = memoryview(post.features)
        return cls(layout, reads, weights, features)


class Upload(NamedTuple):
    """What both servers get, and what each gets alone."""

    shared: bytes
    """The layout, then τ."""
    front: bytes
    """The SP's route seed, then its share of the secret bits."""
    back: bytes
    """The WS's route seed, then the seed of its share. The dealer is given only the first."""

    def __repr__(self) -> str:
        return "Upload(...)"


def split(sample: Sample) -> Upload:
    """Share a sample under fresh seeds. Run by the client."""
    layout, seeds, bits_seed = sample.layout, (new_seed(), new_seed()), new_seed()
    tau, used = routes.plan(sample.reads.ravel(), layout.rows, seeds)
    posts = np.hstack([_bits(sample.weights, WEIGHT_BITS), _bits(sample.features, FEATURE_BITS)])
    secret = np.packbits(np.concatenate([posts.ravel(), used]), bitorder="little")
    secret ^= Prg(bits_seed).array(len(secret), np.uint8)
    header = _HEADER.pack(_VERSION, layout.rows, layout.groups)
    return Upload(header + tau, seeds[0] + secret.tobytes(), seeds[1] + bits_seed)


def read_layout(data: bytes) -> Layout:
    """The layout at the start of `Upload.shared`."""
    if len(data) < HEADER_BYTES or data[0] != _VERSION:
        raise InvalidInputError(f"a bundle must be in format {_VERSION}: update the client")
    return Layout(*_HEADER.unpack_from(data)[1:])


@dataclass(frozen=True, repr=False)
class Half:
    """One server's half of a bundle. Any two halves that pass `check` are a valid bundle."""

    layout: Layout
    tau: bytes
    route_seed: bytes
    share: bytes

    @classmethod
    def of(cls, data: bytes) -> Self:
        """Read `Upload.shared` followed by this server's own part."""
        layout = read_layout(data)
        end = HEADER_BYTES + layout.extent.tau_bytes
        own = data[end:]
        return cls(layout, data[HEADER_BYTES:end], own[:SEED_BYTES], own[SEED_BYTES:])

    def bits(self, index: int) -> NDArray[np.uint8]:
        """Server `index`'s XOR shares of the secret bits."""
        share = self.share if index == 0 else Prg(self.share).bytes(_share_bytes(self.layout, 0))
        return np.unpackbits(np.frombuffer(share, np.uint8), None, self.layout.bits, "little")


def check(shared: bytes, own: bytes, index: int) -> Layout:
    """Refuse what server `index` was sent, unless it is half of a valid bundle."""
    layout = read_layout(shared)
    routes.check(shared[HEADER_BYTES:], layout.extent)
    if len(own) != (size := SEED_BYTES + _share_bytes(layout, index)):
        raise InvalidInputError(
            f"a server's part of this bundle takes {size} bytes, not {len(own)}"
        )
    return layout


def _share_bytes(layout: Layout, index: int) -> int:
    return -(-layout.bits // 8) if index == 0 else SEED_BYTES


def _bits(values: NDArray[np.uint8], width: int) -> NDArray[np.uint8]:
    """Each line's values as bits, least significant first."""
    return np.unpackbits(values[..., None], -1, width, "little").reshape(len(values), -1)
