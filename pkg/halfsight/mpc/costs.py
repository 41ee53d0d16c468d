"""What each primitive costs with a dealer. The tests hold the primitives to these figures."""

from collections.abc import Sequence
from dataclasses import dataclass

from halfsight.mpc.comparison import plan
from halfsight.mpc.compound import compounds
from halfsight.mpc.masks import word_count
from halfsight.mpc.party import SCAN_BITS
from halfsight.mpc.ring import packed_size


@dataclass(frozen=True)
class Cost:
    rounds: int
    peer_bytes: int
    """What each party sends the other."""
    dealer_bytes: int
    """What the dealer sends the second party. It sends the first nothing."""


def product(count: int, bits: int) -> Cost:
    return Cost(1, packed_size(2 * count, bits), packed_size(count, bits))


def cross(groups: int, others: int, bits: int) -> Cost:
    return Cost(1, packed_size(groups * (1 + others), 2 * bits), packed_size(groups * others, bits))


def sign(count: int, bits: int) -> Cost:
    spec, words = plan(bits, count), word_count(count)
    return Cost(1 + len(spec.fan_ins), spec.opened_size(words), spec.correction_size(words))


def bits_to_ring(count: int, bits: int) -> Cost:
    return Cost(1, packed_size(count, 1), packed_size(64 * word_count(count), bits))


def truncate(count: int, shift: int, bits: int, to: int) -> Cost:
    wrap_bits = max(to - bits + shift, 1)
    return Cost(1, packed_size(count, bits), packed_size(count, to) + packed_size(count, wrap_bits))


def lift(count: int, bits: int, to: int) -> Cost:
    return truncate(count, 0, bits, to)


def one_hot(count: int, bits: int, to: int) -> Cost:
    return Cost(1, packed_size(count, bits), packed_size(count << bits, to))


def permute(count: int, widths: Sequence[int]) -> Cost:
    size = sum(packed_size(count, word.bits) for word in compounds(tuple(widths)))
    return Cost(2, size, size)


def hold_rows(rows: int, columns: int) -> Cost:
    return Cost(1, packed_size(rows * columns, SCAN_BITS), 0)


def scan(vectors: int, rows: int, columns: int) -> Cost:
    return Cost(1, *(packed_size(vectors * size, SCAN_BITS) for size in (columns, rows)))
