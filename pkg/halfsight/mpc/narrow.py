"""Shares of Z_2^32 held at their own width, for arrays so large that their bytes are the cost."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from halfsight.mpc.correlation import Arrays, Correlation, Field
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.ring import Ring, pack, unpack

NARROW_BITS = 32
Narrow = NDArray[np.uint32]


class OneOff(Correlation):
    """A correlation made to measure for one use. It is ordered ahead and never restocked."""

    private: ClassVar[bool] = True

    async def take(self, party: DealtParty) -> Arrays:
        """The party's fields of the oldest such order."""
        return [units[0] for units in await party.stock.take(self)]


def narrow_field(*shape: int) -> Field:
    """An array of shares modulo 2**32 within a correlation."""
    return Field(NARROW_BITS, shape, dtype=np.uint32)


def narrowed(shares: NDArray[Any]) -> Narrow:
    """Shares of the same values modulo 2**32."""
    return shares.astype(np.uint32)


async def widened(party: DealtParty, shares: Narrow, shift: int, to: int = 64) -> Ring:
    """`Party.truncate` of narrow shares. Needs -2**30 <= x < 2**30.

    Any other x gives a wrong value, but still one of less than 2**(33 - shift) in size.
    """
    return await party.truncate(shares.astype(np.uint64), shift, NARROW_BITS, to)


async def send(party: DealtParty, masked: Narrow) -> None:
    """Give the other party an array."""
    await party.peer.send(pack(masked, NARROW_BITS))


async def receive(party: DealtParty, shape: tuple[int, ...]) -> Narrow:
    """Wait for an array from the other party. The result may be read-only."""
    values: NDArray[Any] = unpack(await party.peer.receive(), shape, NARROW_BITS, np.uint32)
    return values


async def open_narrow(party: DealtParty, shares: Narrow) -> Narrow:
    """The values behind narrow shares: one round."""
    party.rounds += 1
    await send(party, shares)
    return shares + await receive(party, shares.shape)
