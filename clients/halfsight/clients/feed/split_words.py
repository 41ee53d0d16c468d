"""Finding words' indexes under `split`: in the popular list, in a cache, or by asking blind."""

import asyncio
from collections.abc import Iterable
from itertools import islice
from weakref import WeakValueDictionary

from halfsight.clients.connection import Connection
from halfsight.clients.feed.network import in_batches
from halfsight.clients.feed.recommender import Notes
from halfsight.crypto.word_index import INDEX_BYTES, Question, cut_indexes
from halfsight.errors import InvalidInputError, ProtocolError
from halfsight.wire.split import MAX_BLINDED_WORDS
from halfsight.wire.v1 import split_pb2 as pb
from halfsight.wire.v1.split_pb2_grpc import SplitServiceStub

CACHED_WORDS = 20_000
_LIST_NOTE, _CACHE_NOTE = "split/1 word list", "split/1 word cache"


class _Table(dict[str, bytes]):
    """Indexes by word, under the id of what they are good for."""

    def __init__(self, listed: pb.SplitWordList) -> None:
        if len(listed.indexes) != INDEX_BYTES * len(listed.words):
            raise ProtocolError("the list of words does not have one index for each")
        super().__init__(zip(listed.words, cut_indexes(listed.indexes), strict=True))
        self.id = listed.id


# The list is large and the same for everyone, so a process's accounts share one copy.
_lists: WeakValueDictionary[tuple[str, bytes], _Table] = WeakValueDictionary()


class Indexer:
    def __init__(self, connection: Connection, notes: Notes) -> None:
        self._connection = connection
        self._notes = notes
        self._stub = SplitServiceStub(connection.channel)
        self._listed = _Table(pb.SplitWordList())

    async def indexes(self, words: Iterable[str], offer: pb.SplitOffer) -> dict[str, bytes]:
        """The index of each word. The SP learns only how many were new to this device."""
        if self._listed.id != offer.word_list:
            self._listed = await self._popular(offer.word_list)
        distinct = set(words)
        found = {word: self._listed[word] for word in distinct if word in self._listed}
        if unlisted := distinct - found.keys():
            cache: dict[str, bytes] = self._noted(_CACHE_NOTE, offer.indexer) or {}
            found |= {word: cache[word] for word in unlisted if word in cache}
            for batch in in_batches(list(unlisted - cache.keys()), MAX_BLINDED_WORDS):
                fresh = dict(zip(batch, await self._ask(batch), strict=True))
                found |= fresh
                cache = dict(islice((fresh | cache).items(), CACHED_WORDS))
                kept = pb.SplitWordList(
                    id=offer.indexer, words=cache, indexes=b"".join(cache.values())
                )
                self._notes.put(_CACHE_NOTE, kept.SerializeToString())
        return found

    async def _popular(self, name: bytes) -> _Table:
        if not name:
            return _Table(pb.SplitWordList())
        deployment = self._connection.profile.deployment
        table = _lists.get((deployment, name)) or self._noted(_LIST_NOTE, name)
        if not table:
            request = self._connection.sign("split.list")
            listed = await self._connection.call(self._stub.GetWordList, request)
            table = _Table(listed)
            self._notes.put(_LIST_NOTE, listed.SerializeToString())
        return _lists.setdefault((deployment, table.id), table)

    def _noted(self, note: str, name: bytes) -> _Table | None:
        listed = pb.SplitWordList.FromString(self._notes.get(note) or b"")
        return _Table(listed) if listed.id == name else None

    async def _ask(self, words: Iterable[str]) -> list[bytes]:
        question = await asyncio.to_thread(Question, list(words))
        blinded = pb.SplitElements(elements=question.blinded).SerializeToString()
        request = self._connection.sign("split.index", front=blinded)
        answers = await self._connection.call(self._stub.IndexWords, request)
        try:
            return await asyncio.to_thread(question.indexes, answers.elements)
        except InvalidInputError as error:
            raise ProtocolError(f"the SP's indexes are not valid: {error}") from None
