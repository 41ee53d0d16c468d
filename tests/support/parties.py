"""Both parties and the dealer in one process, over in-memory links."""

import asyncio
from dataclasses import dataclass

import numpy as np

from halfsight.mpc.dealer import deal
from halfsight.mpc.link import memory_pair
from halfsight.mpc.party import Party
from halfsight.mpc.prg import Prg, new_seed


@dataclass
class Run:
    """What each party returned, and the messages received after the session had started."""

    results: list
    rounds: int
    from_peer: list
    from_dealer: list
    dealer_saw: list

    def __iter__(self):
        return iter(self.results)


async def run_pair(protocol):
    """Run `await protocol(party)` as both parties. The result unpacks into their two results."""
    peers = memory_pair()
    to_dealer, at_dealer = zip(memory_pair(), memory_pair(), strict=True)
    async with asyncio.TaskGroup() as group:
        dealer = group.create_task(deal(*at_dealer))
        parties = await asyncio.gather(*(Party.join(i, peers[i], to_dealer[i]) for i in (0, 1)))
        results = await asyncio.gather(*map(protocol, parties))
        dealer.cancel()
    return Run(
        results,
        parties[0].rounds,
        [link.received[1:] for link in peers],
        [link.received[1:] for link in to_dealer],
        [link.received for link in at_dealer],
    )


def share(values):
    """Additive shares of signed or unsigned integers, indexed by party."""
    values = np.asarray(values).astype(np.uint64)
    mask = Prg(new_seed()).array(values.shape)
    return values - mask, mask


def share_bits(bits):
    """XOR shares of bits, indexed by party."""
    bits = np.asarray(bits, np.uint8)
    mask = Prg(new_seed()).array(bits.shape, np.uint8) & 1
    return bits ^ mask, mask


def reveal(shares, bits=64):
    """The signed integers of this width behind two additive shares."""
    first, second = shares
    return ((first + second) << (64 - bits)).view(np.int64) >> (64 - bits)
