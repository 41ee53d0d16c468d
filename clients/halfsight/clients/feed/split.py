"""A device's side of the `split` protocol, and an admin's."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from halfsight.clients.connection import Connection
from halfsight.clients.feed.recommender import Notes, Offer, Recommender, Trained, Training
from halfsight.clients.feed.split_words import Indexer
from halfsight.clients.progress import Progress, silent
from halfsight.crypto.keys import digest
from halfsight.errors import InvalidInputError, ProtocolError, UnavailableError
from halfsight.feed.features import FEATURES
from halfsight.feed.history import Group
from halfsight.feed.posts import kept
from halfsight.feed.split.lists import seal_list
from halfsight.feed.split.prior import VectorPrior
from halfsight.feed.split.samples import Samples, posts_of
from halfsight.feed.split.settings import Settings
from halfsight.feed.tokens import tokenise
from halfsight.wire.profile import FeedProtocol
from halfsight.wire.signed import parse
from halfsight.wire.split import MAX_LISTED_WORD_BYTES, MAX_LISTED_WORDS, vector_prefix
from halfsight.wire.v1 import split_pb2 as pb
from halfsight.wire.v1.split_pb2_grpc import SplitServiceStub

_STORED_VERSION = b"\x01"
_WITHDRAWN_NOTE = "split/1 withdrawn at"


@dataclass(frozen=True)
class Status:
    """How training stands."""

    contributors: int
    model: str
    """The version in service, or ""."""
    training: str
    """The stage of the run in progress, or ""."""
    last_run: str


class SplitRecommender(Recommender):
    attaches = True

    def __init__(self, connection: Connection, notes: Notes) -> None:
        if connection.profile.protocol != FeedProtocol.SPLIT:
            raise InvalidInputError("this deployment does not run the split protocol")
        super().__init__(connection, notes)
        self._stub = SplitServiceStub(connection.channel)
        self._indexer = Indexer(connection, notes)
        self._ws_key = connection.profile.back_keys[0]

    async def offer(self) -> Offer:
        told = await _offer(self.connection)
        if 0 < told.submitted_ns < int(self.notes.get(_WITHDRAWN_NOTE) or 0):
            await self.withdraw()  # The SP was restored from a backup made before the withdrawal.
            told.ClearField("form")
        # A new followee's vector must be fetched too, so followees are part of the version.
        model = f"{told.model.hex()}.{told.following_version}" if told.model else ""
        return Offer(self._form(told), model, told.form == self._form(told))

    async def contribute(self, groups: Sequence[Group], offer: Offer) -> None:
        told = await _offer(self.connection)
        words = (word for post in posts_of(groups) for word in post.words)
        samples = Samples.of(groups, await self._indexer.indexes(words, told), self._ws_key)
        message = pb.SplitSamples(form=self._form(told), **vars(samples))
        request = self.connection.sign("split.submit", front=message.SerializeToString())
        await self.connection.call(self._stub.Submit, request)

    async def withdraw(self) -> None:
        request = self.connection.sign("split.withdraw")
        done = await self.connection.call(self._stub.Withdraw, request)
        self.notes.put(_WITHDRAWN_NOTE, b"%d" % done.time_ns)

    async def fetch(self) -> bytes:
        model = await self.connection.call(self._stub.Fetch, self.connection.sign("split.fetch"))
        stored = _STORED_VERSION + model.SerializeToString()
        self.prior(stored)  # A model that cannot be read must not replace one that can.
        return stored

    def prior(self, model: bytes) -> VectorPrior:
        told = _stored(model)
        weights = np.array([told.alpha, *told.feature_weights])
        size = told.dimensions
        reader = _vector(told.reader or bytes(4 * size), size)
        publishers = {name: _vector(vector, size) for name, vector in told.publishers.items()}
        usable = {name: vector for name, vector in publishers.items() if vector is not None}
        if reader is None or len(weights) != 1 + FEATURES or not np.isfinite(weights).all():
            raise ProtocolError("the SP sent a model that is not well formed")
        return VectorPrior(reader.astype(np.float64), usable, weights[1:], told.alpha)

    async def attach(self, texts: Sequence[str]) -> list[bytes]:
        posts = [kept(tokenise(text).words) for text in texts]
        words = (word for post in posts for word in post)
        indexes = await self._indexer.indexes(words, await _offer(self.connection))
        return [seal_list(self._ws_key, (indexes[word] for word in post)) for post in posts]

    def vector(self, attached: bytes, model: bytes) -> NDArray[np.float32] | None:
        told = _stored(model)
        prefix = vector_prefix(told.id)
        current = attached.startswith(prefix)
        return _vector(attached[len(prefix) :], told.dimensions) if current else None

    def _form(self, told: pb.SplitOffer) -> str:
        return digest(told.indexer, self._ws_key)[:16].hex()


async def status(connection: Connection) -> Status:
    """Ask how training stands. Any account may."""
    told = await _offer(connection)
    return Status(told.contributors, told.model.hex(), told.training, told.last_run)


async def configure(connection: Connection, settings: Training, corpus: Iterable[str] = ()) -> None:
    """Make the corpus's most frequent words the popular list. An empty corpus clears the list."""
    _settings(settings)
    counts = Counter(word for text in corpus for word in kept(tokenise(text).words))
    short = [
        word for word, _ in counts.most_common() if len(word.encode()) <= MAX_LISTED_WORD_BYTES
    ]
    listed = pb.SplitWordList(words=sorted(short[:MAX_LISTED_WORDS]))
    request = connection.sign("split.set_list", front=listed.SerializeToString())
    await connection.call(SplitServiceStub(connection.channel).SetWordList, request)


async def train(connection: Connection, settings: Training, progress: Progress = silent) -> Trained:
    """Train a model. Cancelling stops the run, and the model before stays in service."""
    request = connection.sign("split.train", front=_settings(settings).SerializeToString())
    async with connection.calling():
        async for event in SplitServiceStub(connection.channel).Train(request.message):
            if event.model:
                details = {"contributors": event.contributors, "loss": event.loss}
                return Trained(event.model.hex(), details)
            progress(event.stage, event.done, event.total)
    raise UnavailableError("the run ended with no model; the one before stays in service")


async def _offer(connection: Connection) -> pb.SplitOffer:
    stub = SplitServiceStub(connection.channel)
    return await connection.call(stub.GetOffer, connection.sign("split.offer"))


def _settings(training: Training) -> pb.SplitSettings:
    if training.rows is not None:
        raise InvalidInputError("split has a vector for every word, so it takes no number of rows")
    given = {name: value for name, value in asdict(training).items() if value is not None}
    return pb.SplitSettings(**asdict(Settings(**given)))


@lru_cache(1)  # `vector` is given the same model for every post
def _stored(model: bytes) -> pb.SplitModel:
    if not model.startswith(_STORED_VERSION):
        raise ProtocolError("the stored model is from a newer Halfsight; upgrade this one")
    return parse(pb.SplitModel, model[1:])


def _vector(data: bytes, dimensions: int) -> NDArray[np.float32] | None:
    if len(data) != 4 * dimensions:
        return None
    vector = np.frombuffer(data, "<f4")
    return vector if np.isfinite(vector).all() else None
