"""What a server that knows the feed's protocols can make of its view, post by post.

Saying which of the decoded posts is which real one takes more than one server knows. That is done
here for them, to score their guesses, and can only flatter them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from halfsight.bench.privacy.views import SENT, View, messages
from halfsight.crypto.word_index import INDEX_BYTES, cut_indexes
from halfsight.errors import ProtocolError
from halfsight.feed.blind.bundle import Half
from halfsight.feed.blind.layout import GROUP, POST_BITS, SLOTS
from halfsight.feed.history import PASSED, Group
from halfsight.feed.posts import MAX_WORDS, word_row
from halfsight.feed.split.lists import SEALED_BYTES
from halfsight.feed.split.samples import posts_of
from halfsight.mpc import routes
from halfsight.mpc.prg import SEED_BYTES
from halfsight.wire.profile import Role
from halfsight.wire.v1.split_pb2 import SplitSamples

Symbols = frozenset[object]


@dataclass(repr=False)
class Decoded:
    """One server's reading of each sampled post, person after person. Either list may be empty."""

    symbols: list[Symbols] = field(default_factory=list)
    """What stands for the post's words."""
    numbers: list[NDArray[np.floating | np.uint8]] = field(default_factory=list)
    """Its vector, or the server's share of its bits."""


def blind(
    views: dict[Role, list[View]], histories: Sequence[Sequence[Group]]
) -> dict[Role, Decoded]:
    """Each server undoes the routes as far as it can, and takes the rest for the identity."""
    decoded = {role: Decoded() for role in views}
    for (halves, seeds), groups in zip(_bundles(views), histories, strict=True):
        front, back = halves
        truth = _unrouted(front, front.tau, (front.route_seed, back.route_seed))
        lines = {symbols: line for line, symbols in enumerate(truth)}
        try:
            rows = front.layout.rows
            order = [lines[frozenset(word_row(w, rows) for w in p.words)] for p in posts_of(groups)]
        except KeyError:
            raise ProtocolError("a bundle's two halves do not decode to its posts") from None
        readings = {
            Role.SP: _unrouted(front, front.tau, (front.route_seed, None)),
            Role.WS: _unrouted(back, back.tau, (None, back.route_seed)),
            Role.DEALER: _unrouted(front, None, seeds),
        }
        for role, reading in readings.items():
            decoded[role].symbols += [reading[line] for line in order]
        for index, (role, half) in enumerate(zip((Role.SP, Role.WS), halves, strict=True)):
            bits = half.bits(index)[: half.layout.posts * POST_BITS].reshape(-1, POST_BITS)
            decoded[role].numbers += list(bits[order])
    return decoded


def _bundles(views: dict[Role, list[View]]) -> Iterator[tuple[list[Half], tuple[bytes, bytes]]]:
    """The SP's and the WS's half of each bundle, and the two seeds that the dealer was given."""
    for sp, ws, dealer in zip(views[Role.SP], views[Role.WS], views[Role.DEALER], strict=True):
        parts = [
            (messages(sp, "Upload shared"), messages(sp, "Upload part")),
            (messages(ws, "Commit shared"), messages(ws, "envelope part")),
        ]
        halves = [
            [Half.of(a + b) for a, b in zip(filter(None, shared), filter(None, own), strict=True)]
            for shared, own in parts
        ]
        size = SEED_BYTES * len(halves[0])
        first, second = (
            next(data for data in dealer[f"link:{role}"] if len(data) == size)
            for role in (Role.SP, Role.WS)
        )
        for at, *pair in zip(range(0, size, SEED_BYTES), *halves, strict=True):
            yield pair, (first[at : at + SEED_BYTES], second[at : at + SEED_BYTES])


def _unrouted(half: Half, tau: bytes | None, seeds: Sequence[bytes | None]) -> list[Symbols]:
    """The rows that each post's words read. This inverts `routes.plan`."""
    extent = half.layout.extent

    def both(route: int, outer: int) -> routes.Indexes:
        first, second = (
            routes.permutation(seed, extent, route) if seed else np.arange(extent.domain(route))
            for seed in (seeds[outer], seeds[1 - outer])
        )
        return first[second]

    lengths = extent.picks, extent.picks, extent.slots
    pick, spread, order = extent.split(tau) if tau else [np.arange(n) for n in lengths]
    places = np.argsort(both(routes.SPREAD, 1))[spread]
    picks = np.append(routes.EMPTY, both(routes.PICK, 0)[pick][np.argsort(places)])
    reads = picks[np.sort(places).searchsorted(both(routes.ORDER, 0)[order])].reshape(-1, SLOTS)
    return [frozenset(words) - {routes.EMPTY} for words in reads[:, :-1].tolist()]


def split(views: dict[Role, list[View]]) -> dict[Role, Decoded]:
    """The WS has each post's pseudonyms and its reader's direction. The SP has its vector."""
    (sp,), (ws,) = views[Role.SP], views[Role.WS]
    submitted = [s for m in messages(sp, "Submit part") for s in SplitSamples.FromString(m).lists]
    sent, end = sp[SENT], sp[SENT].index(b"")  # An empty message ends the lists, and the steps.
    forwarded = b"".join(data for data in sent[:end] if len(data) % SEALED_BYTES == 0)
    steps = sent[end + 1 : -1]
    answers = [data for data in sp[f"link:{Role.WS}"] if data][-len(steps) // 2 :]
    places = {
        forwarded[at : at + SEALED_BYTES]: at // SEALED_BYTES
        for at in range(0, len(forwarded), SEALED_BYTES)
    }
    order = np.array([places[sealed] for sealed in submitted])
    opened = [data for data in ws["envelope"] if len(data) == MAX_WORDS * INDEX_BYTES]
    symbols = [Symbols(cut_indexes(opened[place])) - {bytes(INDEX_BYTES)} for place in order]

    # A pair is known by its passed-over post, and its last turn overwrites the earlier ones.
    passed = np.frombuffer(b"".join(steps[0::2]), "<u4")[1::2]

    def by_group(vectors: Sequence[bytes]) -> NDArray[np.float32]:
        turns = np.frombuffer(b"".join(vectors), "<f4").reshape(len(passed), -1)
        latest = np.zeros((len(order), turns.shape[1]), np.float32)
        latest[passed] = turns
        return latest.take(order, axis=0).reshape(-1, GROUP, turns.shape[1])

    differences, pulls = by_group(answers), by_group(steps[1::2])
    vectors = differences.sum(1, keepdims=True) / PASSED - differences
    pulls[:, 0] = pulls.sum(1)
    directions = pulls / np.linalg.norm(pulls, axis=2, keepdims=True).clip(1e-30)
    return {
        Role.SP: Decoded(numbers=list(np.concatenate(vectors))),
        Role.WS: Decoded(symbols, list(np.concatenate(directions))),
    }
