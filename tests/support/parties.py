"""Both parties and the dealer in one process, over in-memory links."""

import asyncio
from dataclasses import dataclass

import numpy as np
import pytest

from halfsight.mpc.dealer import deal
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.link import memory_pair
from halfsight.mpc.ot.party import OtParty
from halfsight.mpc.prg import Prg, new_seed

both_back_ends = pytest.mark.parametrize("dealer", [True, False], ids=["dealer", "no-dealer"])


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


async def run_pair(protocol, dealer=True):
    """Run `await protocol(party)` as both parties. The result unpacks into their two results."""
    peers = memory_pair()
    to_dealer, at_dealer = zip(memory_pair(), memory_pair(), strict=True)

    async def play(index):
        if dealer:
            party = await DealtParty.join(index, peers[index], to_dealer[index])
        else:
            party = await OtParty.join(index, peers[index])
        party.rounds = 0
        peers[index].received.clear()
        to_dealer[index].received.clear()
        return await protocol(party), party.rounds

    async with asyncio.TaskGroup() as group:
        dealing = group.create_task(deal(*at_dealer))
        results, rounds = zip(*await asyncio.gather(play(0), play(1)), strict=True)
        dealing.cancel()
    received = ([link.received for link in links] for links in (peers, to_dealer, at_dealer))
    return Run(list(results), rounds[0], *received)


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
