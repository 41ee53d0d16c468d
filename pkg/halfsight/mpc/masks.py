"""The correlations behind the arithmetic primitives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from halfsight.mpc.correlation import Arrays, Correlation, Desk, Field
from halfsight.mpc.ring import Bits, Ring, Words, low_bits


@dataclass(frozen=True)
class Triple(Correlation):
    """Beaver's triple: shares of a, b and a·b."""

    bits: int

    def free(self, index: int) -> Sequence[Field]:
        return Field(self.bits), Field(self.bits)

    def derived(self) -> Sequence[Field]:
        return (Field(self.bits),)

    def relate(self, first: Arrays, second: Arrays, desk: Desk) -> Arrays:
        return [(first[0] + second[0]) * (first[1] + second[1])]


@dataclass(frozen=True)
class DoubleBits(Correlation):
    """64 random bits, shared both by XOR and in the ring."""

    bits: int

    def free(self, index: int) -> Sequence[Field]:
        return (Field(xor=True),)

    def derived(self) -> Sequence[Field]:
        return (Field(self.bits, (64,), dtype=np.uint16 if self.bits <= 16 else np.uint64),)

    def relate(self, first: Arrays, second: Arrays, desk: Desk) -> Arrays:
        return [lanes(first[0] ^ second[0]).reshape(-1, 64)]


@dataclass(frozen=True)
class ShiftMask(Correlation):
    """A mask r modulo 2**bits, with shares modulo 2**to of r >> shift and of r's top bit."""

    bits: int
    shift: int
    to: int

    def free(self, index: int) -> Sequence[Field]:
        return (Field(self.bits),)

    def derived(self) -> Sequence[Field]:
        # The top bit is used times 2**(bits - shift), so its share can be that much narrower.
        return Field(self.to), Field(max(self.to - self.bits + self.shift, 1))

    def relate(self, first: Arrays, second: Arrays, desk: Desk) -> Arrays:
        mask = (first[0] + second[0]) & low_bits(self.bits)
        return [mask >> self.shift, mask >> (self.bits - 1)]


@dataclass(frozen=True)
class OneHotMask(Correlation):
    """A mask r modulo 2**bits, with shares modulo 2**to of the vector that is 1 at r alone."""

    bits: int
    to: int

    def free(self, index: int) -> Sequence[Field]:
        return (Field(self.bits),)

    def derived(self) -> Sequence[Field]:
        return (Field(self.to, (1 << self.bits,)),)

    def relate(self, first: Arrays, second: Arrays, desk: Desk) -> Arrays:
        mask = (first[0] + second[0]) & low_bits(self.bits)
        return [mask[:, None] == np.arange(1 << self.bits, dtype=np.uint64)]


def lanes(words: Words) -> Bits:
    """The 64 bits of each word, in order."""
    return np.unpackbits(np.ascontiguousarray(words).view(np.uint8), bitorder="little")


def in_words(values: Ring) -> Ring:
    """The values in rows of 64, the last row filled up with zeros."""
    if values.size % 64 == 0:
        return values.reshape(-1, 64)
    padded = np.zeros(word_count(values.size) * 64, np.uint64)
    padded[: values.size] = values.ravel()
    return padded.reshape(-1, 64)


def word_count(count: int) -> int:
    """How many words hold `count` bits."""
    return -(-count // 64)
