"""The sign of shared integers, 64 at a time in bit-sliced words.

The parties open c = x + r. Then x's top bit is c's top bit, xor r's, xor the borrow
[c < r] over the lower bits, where c is public and the dealer knows r.

The lower bits are cut into digits. For each digit the dealer shares the one-hot vector of r's
digit, so shares of "c's digit is less" and "c's digit is equal" cost no round. Gates then join
several neighbouring digits in one round each:

    less = less_0 ^ equal_0·(less_1 ^ equal_1·(less_2 ^ ...))      equal = equal_0·equal_1·...

A gate opens its inputs under masks α (for equal) and β (for less). Its outputs are polynomials
in those masks, and the dealer shares every monomial: α_S for each set S of inputs, and β_j·α_S
for each set S of the inputs before j. Wider digits and gates trade bytes for rounds.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from halfsight.mpc.correlation import Arrays, Correlation, Desk, Field, outline
from halfsight.mpc.masks import in_words, lanes, word_count
from halfsight.mpc.ring import Bits, Ring, Words, kernel, reads, transpose, writes
from halfsight.mpc.session import Session
from halfsight.mpc.supply import Supply

_ROUND_BYTES = 120_000  # about what a link between near hosts carries in the time of one round
_MAX_DIGIT_BITS = 11
_FAN_INS = range(2, 8)
_MAX_LEVELS = 4
_LESS, _EQUAL = 0, 1


@dataclass(frozen=True)
class SignMask(Correlation):
    """All that 64 sign tests need, for one choice of digit width and of fan-in at each level."""

    bits: int
    digit_bits: int
    fan_ins: tuple[int, ...]

    def levels(self) -> Iterator[tuple[int, int]]:
        """The number of gates and their fan-in, from the digits up."""
        for level, fan_in in enumerate(self.fan_ins):
            yield math.prod(self.fan_ins[level + 1 :]), fan_in

    def free(self, index: int) -> Sequence[Field]:
        inputs = (Field(64, (gates, fan_in, 2), xor=True) for gates, fan_in in self.levels())
        return Field(self.bits, (64,)), *inputs

    def derived(self) -> Sequence[Field]:
        digits = Field(64, (math.prod(self.fan_ins), 1 << self.digit_bits), xor=True)
        monomials = (
            Field(64, (gates, (1 << fan_in) - 1, 2), xor=True) for gates, fan_in in self.levels()
        )
        return Field(xor=True), digits, *monomials

    def relate(self, first: Arrays, second: Arrays, desk: Desk) -> Arrays:
        top, digits = self.sliced(first[0] + second[0])
        values = [top, digits]
        fields = outline(self).derived[2:]
        for mine, theirs, field in zip(first[1:], second[1:], fields, strict=True):
            values.append(np.empty((len(top), *field.shape), np.uint64))
            _monomials(mine ^ theirs, values[-1])
        return values

    def sliced(self, values: Ring) -> tuple[Words, Words]:
        """Rows of 64 values as their top bits and their one-hot digits, highest digit first."""
        top = np.empty(len(values), np.uint64)
        digits = np.empty((len(values), math.prod(self.fan_ins), 1 << self.digit_bits), np.uint64)
        _slice(values, self.bits - 1, self.digit_bits, top, digits)
        return top, digits

    def opened_size(self, words: int) -> int:
        """How many bytes each party sends the other."""
        return sum(field.packed_size(words) for field in self.free(0))


def plan(bits: int, count: int) -> SignMask:
    """The cheapest way to test `count` signs, with a round priced in bytes."""
    words = 1 << (word_count(count) - 1).bit_length()
    sizes = _leanest(bits)
    return min(sizes, key=lambda s: words * sizes[s] + _ROUND_BYTES * len(s.fan_ins))


@functools.cache
def _leanest(bits: int) -> dict[SignMask, int]:
    """For each number of levels, the shape that sends the fewest bytes a word, and how many."""
    found = {}
    for levels in range(_MAX_LEVELS + 1):
        shapes = (
            SignMask(bits, max(-(-(bits - 1) // math.prod(fan_ins)), 1), fan_ins)
            for fan_ins in itertools.combinations_with_replacement(_FAN_INS, levels)
            if (bits - 1) / _MAX_DIGIT_BITS <= math.prod(fan_ins) <= bits
        )
        if sizes := {s: s.correction_size(1) + 2 * s.opened_size(1) for s in shapes}:
            best = min(sizes, key=sizes.__getitem__)
            found[best] = sizes[best]
    return found


async def sign(party: Session, stock: Supply, x: Ring, bits: int) -> Bits:
    """XOR shares of each value's top bit. Opens only masked values."""
    spec = plan(bits, x.size)
    words, levels = word_count(x.size), len(spec.fan_ins)
    mask, *rest = await stock.take(spec, words)
    input_masks, (mask_top, mask_digits, *monomials) = rest[:levels], rest[levels:]

    top, digits = spec.sliced(await party.open(in_words(x) + mask, bits))
    nodes = np.empty((*digits.shape[:2], 2), np.uint64)
    _compare_digits(digits, mask_digits, nodes)
    for masks, products in zip(input_masks, monomials, strict=True):
        opened = await party.open_words(nodes.reshape(masks.shape) ^ masks)
        nodes = np.empty((*masks.shape[:2], 2), np.uint64)
        _join(opened, products, party.public(-1)[()], nodes)
    negative = nodes[:, 0, _LESS] ^ mask_top ^ party.public(top)
    return lanes(negative)[: x.size].reshape(x.shape)


@kernel(reads(2), numba.int64, numba.int64, writes(1), writes(3))
def _slice(values: Ring, low: int, digit_bits: int, top: Words, digits: Words) -> None:
    planes = np.empty(64, np.uint64)
    for word in range(len(values)):
        for lane in range(64):
            planes[lane] = values[word, lane]
        transpose(planes)
        top[word] = planes[low]
        for digit in range(digits.shape[1]):
            hot = digits[word, digits.shape[1] - 1 - digit]
            hot[0] = ~np.uint64(0)
            for bit in range(digit_bits):
                at = digit * digit_bits + bit
                plane = planes[at] if at < low else np.uint64(0)
                for value in range(1 << bit):
                    hot[np.uint64(value + (1 << bit))] = hot[value] & plane
                    hot[value] &= ~plane


@kernel(reads(3), reads(3), writes(3))
def _compare_digits(public: Words, secret: Words, nodes: Words) -> None:
    for word in range(public.shape[0]):
        for digit in range(public.shape[1]):
            less = equal = passed = np.uint64(0)
            for value in range(public.shape[2]):
                less ^= secret[word, digit, value] & passed
                equal ^= secret[word, digit, value] & public[word, digit, value]
                passed ^= public[word, digit, value]
            nodes[word, digit, _LESS] = less
            nodes[word, digit, _EQUAL] = equal


# In a gate's table, S is a bit set. Entry 2**j - 1 + S, for S < 2**j, holds β_j·α_S and α_j·α_S.


@kernel(reads(4), writes(4))
def _monomials(masks: Words, table: Words) -> None:
    for word in range(masks.shape[0]):
        for gate in range(masks.shape[1]):
            for j in range(masks.shape[2]):
                for subset in range(1 << j):
                    alphas = table[word, gate, subset - 1, _EQUAL] if subset else ~np.uint64(0)
                    for side in range(2):
                        entry = (1 << j) - 1 + subset
                        table[word, gate, entry, side] = alphas & masks[word, gate, j, side]


@kernel(reads(4), reads(4), numba.uint64, writes(3))
def _join(opened: Words, table: Words, ones: Any, nodes: Words) -> None:
    """Horner's rule from the last input: entry S holds α_S times the result so far."""
    size = 1 << opened.shape[2]
    less, equal = np.empty(size, np.uint64), np.empty(size, np.uint64)
    for word in range(opened.shape[0]):
        for gate in range(opened.shape[1]):
            for subset in range(size):
                less[subset] = 0
                equal[subset] = table[word, gate, subset - 1, _EQUAL] if subset else ones
            for j in range(opened.shape[2] - 1, -1, -1):
                is_less, is_equal = opened[word, gate, j, _LESS], opened[word, gate, j, _EQUAL]
                for subset in range(1 << j):
                    wider = subset + (1 << j)
                    alphas = table[word, gate, subset - 1, _EQUAL] if subset else ones
                    own = alphas & is_less ^ table[word, gate, wider - 1, _LESS]
                    less[subset] = own ^ less[subset] & is_equal ^ less[wider]
                    equal[subset] = equal[subset] & is_equal ^ equal[wider]
            nodes[word, gate, _LESS] = less[0]
            nodes[word, gate, _EQUAL] = equal[0]
