"""Several narrow shares side by side in one word, so that one mask and one move serve them all."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numba
import numpy as np

from halfsight.mpc.ring import Ring, kernel, reads, writes


class Compound:
    """Parts of these widths, lowest first. Each is a ring of its own: no carry leaves it."""

    def __init__(self, widths: Sequence[int]) -> None:
        *starts, self.bits = itertools.accumulate(widths, initial=0)
        if self.bits > 64:
            raise ValueError(f"parts of {self.bits} bits in all do not fit in a word")
        self._parts = list(zip(starts, widths, strict=True))
        self._tops = np.uint64(sum(1 << (start + width - 1) for start, width in self._parts))

    def join(self, parts: Iterator[Ring]) -> Ring:
        """Words from as many of these two-dimensional arrays as there are parts."""
        taken = list(itertools.islice(parts, len(self._parts)))
        words = np.zeros(taken[0].shape, np.uint64)
        for part, (start, width) in zip(taken, self._parts, strict=True):
            _insert(part, start, width, words)
        return words

    def split(self, words: Ring, parts: Iterator[Ring]) -> None:
        """Fill as many of these arrays as there are parts."""
        for start, _ in self._parts:
            np.right_shift(words, start, out=next(parts))

    def add(self, x: Ring, y: Ring) -> Ring:
        return self._sum(x, y, 0)

    def subtract(self, x: Ring, y: Ring) -> Ring:
        return self._sum(x, y, -1)

    def _sum(self, x: Ring, y: Ring, flip: int) -> Ring:
        if x.shape != y.shape:
            raise ValueError(f"the shapes {x.shape} and {y.shape} differ")
        total = np.empty(x.shape, np.uint64)
        _add(x.ravel(), y.ravel(), self._tops, flip, total.ravel())
        return total


@functools.cache
def compounds(widths: tuple[int, ...]) -> tuple[Compound, ...]:
    """Words that hold parts of these widths, in order."""
    words: list[list[int]] = [[]]
    for width in widths:
        if sum(words[-1]) + width > 64:
            words.append([])
        words[-1].append(width)
    return tuple(map(Compound, words))


@kernel(reads(2, layout="A"), numba.uint64, numba.uint64, writes(2))
def _insert(part: Ring, start: Any, width: Any, words: Ring) -> None:
    mask = ~np.uint64(0) >> (np.uint64(64) - width)
    for row in range(words.shape[0]):
        for column in range(words.shape[1]):
            words[row, column] |= (part[row, column] & mask) << start


@kernel(reads(1), reads(1), numba.uint64, numba.int64, writes(1))
def _add(x: Ring, y: Ring, tops: Any, flip: int, total: Ring) -> None:
    """Add without the top bits, so that no carry crosses, then put them in by XOR.

    With `flip` at -1 this subtracts, as x - y = ~(~x + y).
    """
    ones = np.uint64(flip)
    for at in range(len(total)):
        left, right = x[at] ^ ones, y[at]
        total[at] = ((left & ~tops) + (right & ~tops)) ^ ((left ^ right) & tops) ^ ones
