"""Any number of correlated oblivious transfers from 128 base transfers, in both directions.

This is the extension of Ishai, Kilian, Nissim and Petrank. The holder has a secret 128-bit s.
For each transfer the chooser gets a random bit c and a key t, and the holder gets q = t ^ c·s.
Hashing q and q ^ s gives two pads, of which the chooser can compute only the one for c. The hash
is π(π(x) ^ tweak) ^ π(x) for fixed-key AES π, from Guo, Katz, Wang and Yu.
"""

from typing import Any, Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from halfsight.mpc.masks import lanes
from halfsight.mpc.ot import base
from halfsight.mpc.prg import Prg, new_seed
from halfsight.mpc.ring import Bits, Words, kernel, pack, reads, transpose, unpack, writes
from halfsight.mpc.session import Session

_SECURITY_BITS = 128
_BATCH_WORDS = 1032  # a megabyte of keys, at a stride that spreads over the cache's sets
_PART_BYTES = 1 << 20  # of pads in one message

Vectors = NDArray[Any]
"""Unsigned integers with one column a transfer."""


class Transfers:
    """Both directions at once: in each call both parties choose, and both hold, equally many."""

    def __init__(
        self,
        party: Session,
        secret: Words,
        chosen: list[bytes],
        offered: list[tuple[bytes, bytes]],
    ) -> None:
        self.party = party
        self.random = Prg(new_seed())
        """This party's own randomness."""
        self._secret = secret
        self._chosen = [Prg(seed) for seed in chosen]
        self._offered = [[Prg(seed) for seed in side] for side in zip(*offered, strict=True)]
        # One public key for the transfers in which each party chooses.
        self._ciphers = [
            Cipher(algorithms.AES(party.coin.bytes(16)), modes.ECB()).encryptor() for _ in range(2)
        ]
        self._spent = 0
        self._choices: Bits = np.empty(0, np.uint8)
        self._keys: Words = np.empty((2, 0, 2), np.uint64)

    @classmethod
    async def start(cls, party: Session) -> Self:
        """Run the base transfers."""
        secret = Prg(new_seed()).array(_SECURITY_BITS // 64)
        return cls(party, secret, *await base.transfer(party, lanes(secret)))

    def random_bits(self, *shape: int) -> Bits:
        """Uniform bits that only this party knows."""
        bits: Bits = self.random.array(shape, np.uint8) & 1
        return bits

    async def multiply(self, choices: Bits, vectors: Vectors, bits: int) -> tuple[Vectors, Vectors]:
        """Shares modulo 2**bits of one party's bits times the other's columns.

        Returns this party's share of its `choices` times the other's `vectors`, then its share of
        the other's `choices` times its `vectors`. Neither learns anything of the other's inputs.
        """
        vectors = vectors.astype(np.min_scalar_type((1 << bits) - 1), copy=False)
        as_chooser, as_holder = np.empty((2, *vectors.shape), vectors.dtype)
        longest = max(_PART_BYTES // max(vectors[:, :1].nbytes, 16), 1)
        start = 0
        while start < len(choices):
            if not len(self._choices):
                await self._extend()
            part = slice(start, start + min(longest, len(self._choices)))
            shares = await self._multiply(choices[part], vectors[:, part], bits)
            as_chooser[:, part], as_holder[:, part] = shares
            start = part.stop
        return as_chooser, as_holder

    async def _multiply(
        self, choices: Bits, vectors: Vectors, bits: int
    ) -> tuple[Vectors, Vectors]:
        count, index = len(choices), self.party.index
        (mine, theirs), self._keys = self._keys[:, :count], self._keys[:, count:]
        flips, self._choices = choices ^ self._choices[:count], self._choices[count:]
        their_flips = flips ^ await self.party.open_bits(flips)
        keys = np.stack([theirs, theirs])
        _select(their_flips.astype(np.uint64), self._secret, keys)

        zero, one = (self._pads(key, 1 - index, vectors) for key in keys)
        reply = await self.party.exchange(pack(zero + vectors - one, bits))
        correction = unpack(reply, vectors.shape, bits, vectors.dtype)
        chosen = self._pads(mine, index, vectors) + correction * choices
        self._spent += count
        return chosen, -zero

    async def _extend(self) -> None:
        def columns(streams: list[Prg]) -> Words:
            return np.stack([stream.array(_BATCH_WORDS) for stream in streams])

        choices = self.random.array(_BATCH_WORDS)
        mine, other = map(columns, self._offered)
        masked = unpack(await self.party.exchange(pack(mine ^ other ^ choices, 64)), mine.shape, 64)
        theirs = columns(self._chosen) ^ masked * lanes(self._secret)[:, None]
        self._choices = lanes(choices)
        self._keys = np.empty((2, len(self._choices), 2), np.uint64)
        _rows(mine, self._keys[0])
        _rows(theirs, self._keys[1])

    def _pads(self, keys: Words, chooser: int, like: Vectors) -> Vectors:
        """Hash each key into a column. The tweak numbers the transfer and the block in it."""

        def permuted(blocks: Words) -> Words:
            data = self._ciphers[chooser].update(blocks.view(np.uint8).data.cast("B"))
            return np.frombuffer(data, np.uint64).reshape(blocks.shape)

        length, count = like.shape
        inner = permuted(keys)
        tweaked = np.repeat(inner[None], -(-length * like.itemsize // 16), axis=0)
        tweaked[..., 0] ^= np.arange(self._spent, self._spent + count, dtype=np.uint64)
        tweaked[..., 1] ^= np.arange(len(tweaked), dtype=np.uint64)[:, None]
        pads: Vectors = (permuted(tweaked) ^ inner).view(like.dtype)[..., :length]
        return np.ascontiguousarray(pads.transpose(0, 2, 1)).reshape(-1, count)[:length]


@kernel(reads(1), reads(1), writes(3))
def _select(flips: Words, secret: Words, keys: Words) -> None:
    """Turn two copies of q into the keys for 0 and for 1, swapped where the chooser flipped."""
    for at in range(len(flips)):
        flipped = np.uint64(0) - flips[at]
        for half in range(2):
            keys[0, at, half] ^= secret[half] & flipped
            keys[1, at, half] ^= secret[half] & ~flipped


@kernel(reads(2), writes(2))
def _rows(columns: Words, keys: Words) -> None:
    """Transpose 128 bit-sliced columns into 128-bit keys."""
    square = np.empty(64, np.uint64)
    for word in range(columns.shape[1]):
        for half in range(2):
            for bit in range(64):
                square[bit] = columns[64 * half + bit, word]
            transpose(square)
            for lane in range(64):
                keys[64 * word + lane, half] = square[lane]
