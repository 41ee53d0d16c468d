"""A client's XOR shares of a profile. Any two shares of the right size make a valid profile."""

from collections.abc import Iterable

import numpy as np

from halfsight.errors import InvalidInputError
from halfsight.knn.shape import Shape
from halfsight.mpc.prg import Prg, new_seed


def split_row(shape: Shape, likes: Iterable[int], label: int) -> tuple[bytes, bytes]:
    """Alice's share of a labelled profile, and the seed of Bob's."""
    if not 0 <= label < shape.classes:
        raise InvalidInputError(f"a label must be one of the {shape.classes} classes")
    return _split(bytes([label]) + _bit_set(shape, likes))


def split_query(shape: Shape, likes: Iterable[int]) -> tuple[bytes, bytes]:
    """Alice's share of a profile to classify, and the seed of Bob's."""
    return _split(_bit_set(shape, likes))


def expand(seed: bytes, size: int) -> bytes:
    """Bob's share."""
    return Prg(seed, b"profile").bytes(size)


def widen(share: bytes, items: int, shape: Shape) -> bytes:
    """A share of a row enrolled when the catalogue had `items`, holding zero for later ones."""
    kept = int.from_bytes(share, "little") & ((1 << (8 + items)) - 1)
    return kept.to_bytes(shape.row_bytes, "little")


def join_label(front: int, back: int) -> int:
    """The class index behind the two servers' shares of an answer."""
    return (front + back) % 256


def _bit_set(shape: Shape, likes: Iterable[int]) -> bytes:
    indexes = list(likes)
    if indexes and not 0 <= min(indexes) <= max(indexes) < shape.items:
        raise InvalidInputError(f"a like must be one of the {shape.items:,} items")
    bits = np.zeros(shape.items, np.uint8)
    bits[indexes] = 1
    return np.packbits(bits, bitorder="little").tobytes()


def _split(plain: bytes) -> tuple[bytes, bytes]:
    seed = new_seed()
    share = int.from_bytes(plain) ^ int.from_bytes(expand(seed, len(plain)))
    return share.to_bytes(len(plain)), seed
