"""Masks and permutations expanded from a seed by AES in counter mode."""

import hmac
import math
import secrets
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import DTypeLike, NDArray

SEED_BYTES = 16
# Encrypting one buffer that stays in cache is faster than encrypting fresh zeros.
_ZEROS = memoryview(bytes(1 << 16))


def new_seed() -> bytes:
    """A seed from the operating system."""
    return secrets.token_bytes(SEED_BYTES)


class Prg:
    """A stream of pseudorandom bytes. One seed gives an independent stream for each label."""

    def __init__(self, seed: bytes, label: bytes = b"") -> None:
        key = hmac.digest(seed, label, "sha256")[:16]
        self._stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()

    def array(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.uint64) -> NDArray[Any]:
        """The next uniform integers."""
        count = shape if isinstance(shape, int) else math.prod(shape)
        size = count * np.dtype(dtype).itemsize
        out = np.empty(size + 15, np.uint8)  # update_into may ask for a block of slack
        for start in range(0, size, len(_ZEROS)):
            self._stream.update_into(_ZEROS[: size - start], out.data[start:])
        return out[:size].view(dtype).reshape(shape)

    def permutation(self, size: int) -> NDArray[np.int64]:
        """An exactly uniform permutation of `range(size)`: the order of random keys."""
        index_bits = size.bit_length()
        keyed = self.array(size) << index_bits
        keyed |= np.arange(size, dtype=np.uint64)
        keyed.sort()
        keys = keyed >> index_bits
        order: NDArray[np.int64] = (keyed & ((1 << index_bits) - 1)).view(np.int64)
        for key in set(keys[1:][keys[1:] == keys[:-1]].tolist()):
            run = order[keys.searchsorted(key, "left") : keys.searchsorted(key, "right")]
            run[:] = run[self.permutation(len(run))]
        return order

    def bytes(self, size: int) -> bytes:
        """The next `size` bytes."""
        return self._stream.update(bytes(size))
