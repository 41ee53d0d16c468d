"""Model learning between the SP and the WS, from section 5.4 of the paper.

The SP first forwards every sealed list, in random order and with no word of whose it is. The
paper forwards two with each tuple; here the WS opens each once, and a batch names them by place.
Then, for each batch:

    SP → WS   the places of k and h
    WS → SP   the differences of their mean word vectors     (a)
    SP → WS   ê·p_u, after updating b, p and d               (b)
              and the WS updates q                           (c)

An empty message ends the lists, and another ends the batches.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from numpy.typing import NDArray

from halfsight.errors import InvalidInputError, ProtocolError
from halfsight.feed.features import FEATURE_STEP, FEATURES
from halfsight.feed.history import PASSED
from halfsight.feed.split.lists import SEALED_BYTES, open_list
from halfsight.feed.split.model import PAIRS_A_USER, Array, Pairs, PeopleHalf, WordHalf
from halfsight.feed.split.samples import Samples
from halfsight.feed.split.settings import Settings
from halfsight.mpc.link import Link
from halfsight.mpc.prg import Prg, new_seed

_LISTS_A_MESSAGE = 1000
_MAX_LOSS = 1.0  # guessing scores ln 2
_MAX_MARGIN = 10.0  # no sound model is this sure of its average pair


@dataclass(frozen=True, repr=False)
class People:
    """The SP's result. `half.p` follows the order of the samples, and `half.d` of `publishers`."""

    half: PeopleHalf
    publishers: list[str]
    loss: float
    """The median user's in the last epoch, each pair measured before it was learned from."""


@dataclass(frozen=True, repr=False)
class Words:
    """The WS's result: the row of `vectors` for each word index."""

    rows: dict[bytes, int]
    vectors: NDArray[np.float32]

    def mean(self, indexes: Sequence[bytes]) -> NDArray[np.float32]:
        """A post's attached vector. A word that training never met counts as zero."""
        known = self.vectors[[self.rows[index] for index in indexes if index in self.rows]]
        mean: NDArray[np.float32] = known.sum(0) / max(len(indexes), 1)
        return mean


async def train_people(
    link: Link,
    users: Sequence[Samples],
    settings: Settings,
    report: Callable[[str, int, int], None],
) -> People:
    """Run by the SP, on at least one user's samples."""
    random = Prg(new_seed())
    sealed = [each for samples in users for each in samples.lists]
    order = random.permutation(len(sealed))
    for start in range(0, len(order), _LISTS_A_MESSAGE):
        await link.send(b"".join(sealed[at] for at in order[start : start + _LISTS_A_MESSAGE]))
        await link.receive()
        report("Forwarding samples", min(start + _LISTS_A_MESSAGE, len(order)), len(order))
    await link.send(b"")

    publishers, pairs = _pairs(users, np.argsort(order))
    half = PeopleHalf(len(users), len(publishers), settings, random)
    size = min(settings.batch, PAIRS_A_USER * len(users))
    margins = np.zeros(len(pairs))
    for epoch in range(1, settings.epochs + 1):
        order = random.permutation(len(pairs))
        for start in range(0, len(pairs), size):
            rows = order[start : start + size]
            batch = pairs[rows]
            await link.send(batch.posts.astype("<u4").tobytes())
            differences = _decode(await link.receive(), len(batch), settings)
            with np.errstate(all="ignore"):
                margins[rows], pulls = half.step(batch, differences)
            await link.send(encode(pulls))
        if not _sound(pairs, margins):
            raise InvalidInputError(
                f"the run was rejected: it diverged in epoch {epoch}; train with a lower rate"
            )
        report("Training", epoch, settings.epochs)
    await link.send(b"")
    return People(half, publishers, _typical(pairs, np.logaddexp(0, -margins)))


async def train_words(link: Link, keys: Sequence[X25519PrivateKey], settings: Settings) -> Words:
    """Run by the WS."""
    rows: dict[bytes, int] = {}
    posts: list[NDArray[np.int32]] = []

    def read(lists: bytes) -> None:
        for start in range(0, len(lists), SEALED_BYTES):
            indexes = open_list(keys, lists[start : start + SEALED_BYTES])
            posts.append(np.array([rows.setdefault(i, len(rows)) for i in indexes], np.int32))

    while lists := await link.receive():
        await asyncio.to_thread(read, lists)
        await link.send(b"")

    half = WordHalf(posts, len(rows), settings, Prg(new_seed()))
    while places := await link.receive():
        batch = np.frombuffer(places, "<u4").reshape(-1, 2)
        with np.errstate(all="ignore"):
            differences = half.differences(batch)
        await link.send(encode(differences))
        pulls = _decode(await link.receive(), len(batch), settings)
        with np.errstate(all="ignore"):
            half.step(batch, pulls)
    return Words(rows, half.q.astype(np.float32))


def _sound(pairs: Pairs, margins: Array) -> bool:
    return (
        bool(np.isfinite(margins).all())
        and _typical(pairs, np.logaddexp(0, -margins)) < _MAX_LOSS
        and _typical(pairs, np.abs(margins)) < _MAX_MARGIN
    )


def _typical(pairs: Pairs, values: Array) -> float:
    """The median of the users' means, which no one account's samples can decide."""
    return float(np.median(np.bincount(pairs.users, values) / np.bincount(pairs.users)))


def _pairs(users: Sequence[Samples], places: NDArray[np.int64]) -> tuple[list[str], Pairs]:
    numbers: dict[str, int] = {}
    publishers = [numbers.setdefault(name, len(numbers)) for s in users for name in s.publishers]
    groups = np.arange(len(places)).reshape(-1, 1 + PASSED)
    posts = np.column_stack([groups[:, 0].repeat(PASSED), groups[:, 1:].ravel()])
    leads = np.frombuffer(b"".join(samples.leads for samples in users), np.int8)
    return list(numbers), Pairs(
        np.repeat(np.arange(len(users)), [PASSED * samples.groups for samples in users]),
        np.array(publishers)[posts],
        places[posts],
        leads.reshape(-1, FEATURES).astype(np.float64) * FEATURE_STEP,
    )


def encode(vectors: Array | NDArray[np.float32]) -> bytes:
    """Vectors as they are sent and stored."""
    with np.errstate(over="ignore"):
        return vectors.astype("<f4").tobytes()


def _decode(message: bytes, count: int, settings: Settings) -> Array:
    if len(message) != 4 * count * settings.dimensions:
        raise ProtocolError(f"expected {count} vectors of {settings.dimensions} numbers")
    return np.frombuffer(message, "<f4").reshape(count, -1).astype(np.float64)
