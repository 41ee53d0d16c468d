"""The calls of `split`, and the SP's side of a training run."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import asdict
from functools import partial
from typing import TypeVar

import gmpy2

from halfsight.crypto import word_index
from halfsight.crypto.keys import digest
from halfsight.errors import InvalidInputError, LimitError, NotReadyError
from halfsight.feed.split.settings import Settings
from halfsight.feed.split.training import encode, train_people
from halfsight.servers.common.front import Front
from halfsight.servers.common.limits import Gate, Rate
from halfsight.servers.common.node import Node
from halfsight.servers.sp.config import SpConfig
from halfsight.servers.sp.runs import Report, Runs, Tick
from halfsight.servers.sp.split import store
from halfsight.wire import split
from halfsight.wire.rights import Right
from halfsight.wire.signed import parse
from halfsight.wire.v1 import split_pb2 as pb
from halfsight.wire.v1.access_pb2 import Done, SignedRequest

T = TypeVar("T")

_MAX_FORM = 64
_MAX_WAITING_WORDS = 64 * split.MAX_BLINDED_WORDS


class SplitServicer:
    def __init__(self, node: Node[SpConfig], front: Front, key: int) -> None:
        self._front = front
        self._db = front.db
        self._key = key
        self._scheduled = node.config.split.training
        self._runs = Runs(front.db)
        self._links = node.links(split.LINK, warm=False)
        self._asking = Rate("requests for indexes", node.config.split.index_calls_per_second, 60)
        self._waiting = Gate("words waiting for an index", _MAX_WAITING_WORDS)
        self._cores = os.cpu_count() or 1
        self._threads = ThreadPoolExecutor(self._cores)

    async def GetOffer(self, request: SignedRequest, context: object) -> pb.SplitOffer:
        call = await self._front.authenticate(request, "split.offer")
        offer = await self._db.read(partial(store.offer, account=call.account.id))
        offer.training, offer.last_run = self._runs.stage, self._runs.last
        return offer

    async def GetWordList(self, request: SignedRequest, context: object) -> pb.SplitWordList:
        call = await self._front.authenticate(request, "split.list")
        self._asking.take(call.account.id)
        return await self._db.read(store.word_list)

    async def SetWordList(self, request: SignedRequest, context: object) -> Done:
        call = await self._front.authenticate(request, "split.set_list", Right.ADMIN)
        words = list(parse(pb.SplitWordList, call.part).words)
        longest = max((len(word.encode()) for word in words), default=0)
        if len(words) > split.MAX_LISTED_WORDS or longest > split.MAX_LISTED_WORD_BYTES:
            raise LimitError(
                f"a list holds up to {split.MAX_LISTED_WORDS:,} words, each of up to "
                f"{split.MAX_LISTED_WORD_BYTES} bytes"
            )
        indexes = b"".join(await self._raised(word_index.index_of, words))
        name = digest(indexes) if words else b""
        listed = pb.SplitWordList(id=name, words=words, indexes=indexes)
        await self._front.once(call, partial(store.set_word_list, listed=listed))
        return Done()

    async def IndexWords(self, request: SignedRequest, context: object) -> pb.SplitElements:
        call = await self._front.authenticate(request, "split.index")
        blinded = list(parse(pb.SplitElements, call.part).elements)
        if len(blinded) > split.MAX_BLINDED_WORDS:
            raise LimitError(f"a call indexes up to {split.MAX_BLINDED_WORDS} words")
        self._asking.take(call.account.id)
        with self._waiting.enter(len(blinded)):
            return pb.SplitElements(elements=await self._raised(word_index.answer, blinded))

    async def Submit(self, request: SignedRequest, context: object) -> Done:
        call = await self._front.authenticate(request, "split.submit")
        given = parse(pb.SplitSamples, call.part)
        given.DiscardUnknownFields()
        store.decode_samples(given)
        if not call.account.name or not 0 < len(given.form) <= _MAX_FORM:
            raise InvalidInputError("samples need a registered account, and must name their form")
        write = partial(store.submit, account=call.account.id, given=given)
        await self._front.once(call, write, scrub=True)
        return Done()

    async def Withdraw(self, request: SignedRequest, context: object) -> pb.SplitWithdrawal:
        call = await self._front.authenticate(request, "split.withdraw")
        write = partial(store.withdraw, account=call.account.id)
        return pb.SplitWithdrawal.FromString(await self._front.once(call, write, scrub=True))

    async def Fetch(self, request: SignedRequest, context: object) -> pb.SplitModel:
        call = await self._front.authenticate(request, "split.fetch")
        return await self._db.read(partial(store.model_for, account=call.account.id))

    async def Train(
        self, request: SignedRequest, context: object
    ) -> AsyncIterator[pb.SplitProgress]:
        call = await self._front.authenticate(request, "split.train", Right.ADMIN)
        settings = split.read_settings(parse(pb.SplitSettings, call.part))
        async with aclosing(self._runs.watch(partial(self._train, settings))) as events:
            async for event in events:
                yield pb.SplitProgress(**event._asdict()) if isinstance(event, Tick) else event

    async def keep_schedule(self, seconds: float) -> None:
        due = partial(self._db.read, store.changed_since_training)
        await self._runs.every(seconds, partial(self._train, self._scheduled), due)

    async def _train(self, settings: Settings, report: Report) -> pb.SplitProgress:
        mark, samples = await self._db.read(store.snapshot)
        if not samples:
            raise NotReadyError("no account has contributed samples, so there is nothing to learn")
        order = pb.SplitRun(
            model=secrets.token_bytes(8),
            serving=(await self._db.read(store.serving)).id,
            settings=pb.SplitSettings(**asdict(settings)),
        )
        async with self._links.hold() as link:
            await link.send(order.SerializeToString())
            people = await train_people(link, list(samples.values()), settings, report)
            await link.receive()  # The WS has its half on disk.
        model = pb.SplitModel(
            id=order.model,
            alpha=settings.alpha,
            dimensions=settings.dimensions,
            feature_weights=people.half.b,
        )
        readers = dict(zip(samples, map(encode, people.half.p), strict=True))
        publishers = dict(zip(people.publishers, map(encode, people.half.d), strict=True))
        await asyncio.shield(
            self._db.write(
                lambda conn: store.adopt(conn, model, mark, readers, publishers), scrub=True
            )
        )
        return pb.SplitProgress(model=model.id, contributors=len(samples), loss=people.loss)

    async def _raised(self, power: Callable[[T, int], bytes], items: Sequence[T]) -> list[bytes]:
        """Apply the key on every core, a piece at a time so that a long list holds up nobody."""

        def work(piece: Sequence[T]) -> list[bytes]:
            with gmpy2.context(allow_release_gil=True):
                return [power(item, self._key) for item in piece]

        loop, size = asyncio.get_running_loop(), split.MAX_BLINDED_WORDS
        pieces = [items[start : start + size] for start in range(0, len(items), size)]
        done: list[list[bytes]] = []
        for start in range(0, len(pieces), self._cores):
            wave = pieces[start : start + self._cores]
            done += await asyncio.gather(
                *(loop.run_in_executor(self._threads, work, p) for p in wave)
            )
        return [each for piece in done for each in piece]
