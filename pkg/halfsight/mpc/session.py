"""One party's end of a conversation with the other: openings, and the coin that they share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from halfsight.mpc.compound import Compound
from halfsight.mpc.link import Link
from halfsight.mpc.prg import SEED_BYTES, Prg, new_seed
from halfsight.mpc.ring import Bits, Ring, Words, low_bits, pack, packed_size, require_size, unpack


class Session:
    """Runs one job at a time. After an exception the two ends are out of step: drop both."""

    def __init__(self, index: int, peer: Link, coin: Prg) -> None:
        self.index = index
        """0 for the front server (Alice, the SP), 1 for the back server (Bob, the WS)."""
        self.peer = peer
        self.coin = coin
        """Randomness that both parties know and nobody else does."""
        self.rounds = 0
        """Sequential exchanges so far."""

    def public(self, values: ArrayLike) -> Ring:
        """This party's share of values that both know."""
        ring = np.asarray(values).astype(np.uint64)
        return ring if self.index == 0 else np.zeros_like(ring)

    def for_recipient(self, shares: NDArray[Any]) -> NDArray[Any]:
        """New shares of the same values, for someone who will be given both.

        The dealer knows the masks behind the old ones, and might be that recipient too.
        """
        pad = self.coin.array(shares.shape, shares.dtype)
        fresh: NDArray[Any] = shares + pad if self.index == 0 else shares - pad
        return fresh

    async def exchange(self, message: bytes) -> bytes:
        """Swap messages: one round."""
        self.rounds += 1
        await self.peer.send(message)
        return await self.peer.receive()

    async def open(self, shares: Ring, bits: int = 64) -> Ring:
        """The values behind additive shares, in [0, 2**bits)."""
        theirs = await self.exchange(pack(shares, bits))
        values = shares + unpack(theirs, shares.shape, bits, shares.dtype)
        if bits < 8 * shares.itemsize:
            values &= low_bits(bits)
        return values

    async def open_compound(self, shares: Ring, word: Compound) -> Ring:
        """The words behind shares of their parts. Bits above the last part mean nothing."""
        theirs = await self.exchange(pack(shares, word.bits))
        return word.add(shares, unpack(theirs, shares.shape, word.bits))

    async def open_words(self, shares: Words) -> Words:
        """The words behind XOR shares."""
        return shares ^ unpack(await self.exchange(pack(shares, 64)), shares.shape, 64)

    async def open_bits(self, shares: Bits) -> Bits:
        """The bits behind XOR shares."""
        theirs = await self.exchange(np.packbits(shares).tobytes())
        require_size(theirs, packed_size(shares.size, 1))
        other = np.unpackbits(np.frombuffer(theirs, np.uint8), count=shares.size)
        return shares ^ other.reshape(shares.shape)


async def toss_coin(index: int, peer: Link) -> Prg:
    """A generator seeded by a fresh secret of each party, which only the other is told."""
    mine = new_seed()
    await peer.send(mine)
    theirs = await peer.receive()
    require_size(theirs, SEED_BYTES)
    return Prg(mine + theirs if index == 0 else theirs + mine, b"coin")
