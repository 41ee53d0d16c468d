"""The majority of shared labels, with no count ever opened."""

import numpy as np

from halfsight.knn.shape import Shape
from halfsight.mpc.party import Party
from halfsight.mpc.ring import Ring

_TALLY_CELLS = 1 << 21  # bounds the memory of one-hot labels
_ANSWER_BITS = 8
_LOOK_UP_BITS = 10  # a table of two classes' winners stays small up to this width


async def vote(party: Party, shape: Shape, labels: Ring, label_bits: int, k: int) -> list[int]:
    """Shares modulo 256 of the winning class for each row of labels; ties go to the first.

    Run by both servers. At most k labels of a row may name a class; the others count for nobody.
    """
    queries, voters = labels.shape
    bits = k.bit_length() + 1
    votes = np.zeros((queries, shape.classes), np.uint64)
    step = max((_TALLY_CELLS >> label_bits) // queries, 1)
    for start in range(0, voters, step):
        some = labels[:, start : start + step]
        votes += (await party.one_hot(some, label_bits, shape.classes, bits)).sum(axis=1)

    if shape.classes == 2 and bits <= _LOOK_UP_BITS:
        lead = await party.one_hot(votes[:, 1] - votes[:, 0], bits, k + 1, _ANSWER_BITS)
        winners = lead[:, 1:].sum(axis=1)
    else:
        winners = await _unbeaten(party, shape, votes, bits)
    return [int(winner) % (1 << _ANSWER_BITS) for winner in party.for_recipient(winners)]


async def _unbeaten(party: Party, shape: Shape, votes: Ring, bits: int) -> Ring:
    """Compare every two classes, and pick the one that loses to none."""
    earlier, later = np.triu_indices(shape.classes, 1)
    upset = await party.sign(votes[:, earlier] - votes[:, later], bits)
    beaten = np.zeros((len(votes), shape.classes, shape.classes), np.uint64)
    beaten[:, earlier, later] = await party.bits_to_ring(upset, shape.label_bits)
    beaten[:, later, earlier] = party.public(1) - beaten[:, earlier, later]
    unbeaten = (await party.one_hot(beaten.sum(axis=2), shape.label_bits, 1, _ANSWER_BITS))[..., 0]
    winners: Ring = (unbeaten * np.arange(shape.classes, dtype=np.uint64)).sum(axis=1)
    return winners
