"""Arrays of shares, and their packing at any width.

A share of Z_2^w is held in a uint64 whose bits above w mean nothing. Packing drops them, so they
never reach the other party.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeVar, cast

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from halfsight.errors import ProtocolError

Ring = NDArray[np.uint64]
"""Additive shares."""
Bits = NDArray[np.uint8]
"""XOR shares, one bit to an element."""
Words = NDArray[np.uint64]
"""XOR shares, bit-sliced: each word holds one bit of 64 values."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
_WHOLE_TYPES = {8: "<u1", 16: "<u2", 32: "<u4", 64: "<u8"}


def kernel(*arguments: Any) -> Callable[[_Function], _Function]:
    """Compile a loop at import, for these argument types alone, so never during a request."""
    return cast(Callable[[_Function], _Function], numba.njit([arguments], cache=True, nogil=True))


def reads(dimensions: int, dtype: Any = numba.uint64, layout: Literal["C", "A"] = "C") -> Any:
    """The type of an array that a kernel only reads: contiguous, unless `layout` is "A"."""
    return numba.types.Array(dtype, dimensions, layout, readonly=True)


def writes(dimensions: int, dtype: Any = numba.uint64) -> Any:
    """The type of a contiguous array that a kernel fills."""
    return numba.types.Array(dtype, dimensions, "C")


def low_bits(bits: int) -> np.uint64:
    """The mask that reduces modulo 2**bits."""
    return np.uint64((1 << bits) - 1)


def packed_size(count: int, bits: int) -> int:
    """How many bytes `count` values of this width take."""
    return (count * bits + 7) // 8


def pack(values: NDArray[Any], bits: int) -> bytes:
    """The low `bits` of each value, end to end, least significant first."""
    return packed(values, bits).tobytes()


def pack_all(arrays: Iterable[tuple[NDArray[Any], int]]) -> bytes:
    """Several arrays with their widths, each packed from a new byte."""
    return b"".join([packed(values, bits).data for values, bits in arrays])


def packed(values: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    """`pack` without its last copy. The result may share memory with `values`."""
    if bits in _WHOLE_TYPES:
        return values.astype(_WHOLE_TYPES[bits], copy=False).ravel().view(np.uint8)
    words = np.empty(values.size * bits // 64 + 1, np.uint64)
    _pack(values.astype(np.uint64, copy=False).ravel(), bits, words)
    return words.view(np.uint8)[: packed_size(values.size, bits)]


def unpack(
    data: bytes | memoryview, shape: tuple[int, ...], bits: int, dtype: DTypeLike = np.uint64
) -> Ring:
    """The inverse of `pack`. The result may be read-only."""
    count = math.prod(shape)
    require_size(data, packed_size(count, bits))
    if bits in _WHOLE_TYPES:
        whole = np.frombuffer(data, _WHOLE_TYPES[bits])
        return whole.astype(dtype, copy=not whole.flags.aligned).reshape(shape)
    words = np.empty(len(data) // 8 + 2, np.uint64)
    words.view(np.uint8)[: len(data)] = np.frombuffer(data, np.uint8)
    values = np.empty(count, np.uint64)
    _unpack(words, bits, values)
    return values.astype(dtype, copy=False).reshape(shape)


def unpack_all(
    data: bytes | memoryview, forms: Sequence[tuple[tuple[int, ...], int, DTypeLike]]
) -> list[Ring]:
    """The inverse of `pack_all`, given each array's shape, width and type."""
    sizes = [packed_size(math.prod(shape), bits) for shape, bits, _ in forms]
    require_size(data, sum(sizes))
    rest, arrays = memoryview(data), []
    for size, form in zip(sizes, forms, strict=True):
        arrays.append(unpack(rest[:size], *form))
        rest = rest[size:]
    return arrays


def require_size(data: bytes | memoryview, size: int) -> None:
    """Refuse a message of another length than the protocol fixes."""
    if len(data) != size:
        raise ProtocolError(f"a peer sent {len(data)} bytes where {size} were expected")


@kernel(reads(1), numba.uint64, writes(1))
def _pack(values: Ring, bits: Any, words: Ring) -> None:
    one, full = np.uint64(1), np.uint64(64)
    mask = (one << bits) - one
    word = filled = at = np.uint64(0)
    for index in range(len(values)):
        value = values[index] & mask
        word |= value << filled
        filled += bits
        if filled >= full:
            words[at] = word
            at += one
            filled -= full
            word = value >> (bits - filled)
    words[at] = word


@kernel(reads(1), numba.uint64, writes(1))
def _unpack(words: Ring, bits: Any, values: Ring) -> None:
    one, last = np.uint64(1), np.uint64(63)
    mask = (one << bits) - one
    position = np.uint64(0)
    for index in range(len(values)):
        at, offset = position >> np.uint64(6), position & last
        values[index] = (words[at] >> offset | (words[at + one] << one) << (last - offset)) & mask
        position += bits


@kernel(writes(1))
def transpose(square: Words) -> None:
    """Transpose 64 × 64 bits in place, by swapping ever smaller blocks."""
    span, mask = 32, np.uint64(0xFFFFFFFF)
    while span:
        shift = np.uint64(span)
        for start in range(0, 64, 2 * span):
            for row in range(start, start + span):
                near, far = np.uint64(row), np.uint64(row + span)
                swap = ((square[near] >> shift) ^ square[far]) & mask
                square[near] ^= swap << shift
                square[far] ^= swap
        span >>= 1
        mask ^= mask << np.uint64(span)
