"""The queue of requests for labels. Those that wait together run together, sharing the rounds."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from prometheus_client import Counter as Metric
from prometheus_client import Gauge

from halfsight.errors import BusyError, HalfsightError, UnavailableError
from halfsight.knn.shape import Method
from halfsight.servers.alice.config import AliceSection
from halfsight.servers.alice.session import Leader
from halfsight.servers.common.front import Front
from halfsight.servers.knn.questions import Asked
from halfsight.servers.knn.snapshot import Snapshot
from halfsight.servers.knn.stored import Dataset
from halfsight.wire import knn
from halfsight.wire.status import decode_error
from halfsight.wire.v1.knn_pb2 import KnnAnswers

log = logging.getLogger(__name__)

T = TypeVar("T")

_BATCHES = Metric("halfsight_knn_batches", "Batches of queries run", ["method"])
_QUERIES = Metric("halfsight_knn_queries", "Queries run", ["method"])
_WAITING = Gauge("halfsight_knn_waiting_queries", "Queries accepted and not yet answered")


@dataclass(frozen=True)
class Outcome:
    dataset: Dataset
    front: bytes = field(repr=False)
    back: KnnAnswers.Answer = field(repr=False)


@dataclass(eq=False)
class _Waiting:
    asked: Asked
    shares: bytes = field(repr=False)
    outcome: asyncio.Future[Outcome]
    paid: bool = False
    tries: int = 0

    def end(self, result: Outcome | BaseException) -> None:
        if self.outcome.done():  # its caller has gone
            return
        if isinstance(result, Outcome):
            self.outcome.set_result(result)
        else:
            self.outcome.set_exception(result)

    async def while_wanted(self, work: Awaitable[T]) -> T:
        """Do `work`, but stop it and raise if the request ends first."""
        task = asyncio.ensure_future(work)
        try:
            either: list[asyncio.Future[Any]] = [task, self.outcome]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise UnavailableError("nobody is waiting for this query any longer")
            return task.result()
        finally:
            task.cancel()


class Batches:
    def __init__(self, leader: Leader, front: Front, limits: AliceSection) -> None:
        self._leader = leader
        self._front = front
        self._limits = limits
        self._queue: list[_Waiting] = []
        self._queries: Counter[bytes] = Counter()  # by account
        # A request refused after Bob has heard of it still runs, with its answer dropped. So that
        # an account gets that only once, those that have run out of budget are charged first.
        self._overdrawn: set[bytes] = set()
        self._arrived = asyncio.Event()
        _WAITING.set_function(self._queries.total)

    async def submit(self, asked: Asked, shares: bytes) -> Outcome:
        account, count = asked.call.account.id, asked.question.queries
        self._check_room(account, count)
        waiting = _Waiting(asked, shares, asyncio.get_running_loop().create_future())
        self._queue.append(waiting)
        self._queries[account] += count
        self._arrived.set()
        try:
            return await waiting.outcome
        finally:
            self._queue.remove(waiting)
            self._queries -= Counter({account: count})

    async def run(self) -> None:
        while True:
            await self._arrived.wait()
            self._arrived.clear()
            while self._unanswered():
                await self._attempt()

    def _check_room(self, account: bytes, count: int) -> None:
        for whose, waiting, most in [
            (
                "this account's",
                self._queries[account],
                self._limits.max_waiting_queries_per_account,
            ),
            ("all", self._queries.total(), self._limits.max_waiting_queries),
        ]:
            if waiting and waiting + count > most:
                raise BusyError(
                    f"Alice is busy: {waiting:,} of {whose} queries are waiting and the limit is "
                    f"{most:,}; try again shortly"
                )

    def _unanswered(self) -> list[_Waiting]:
        return [waiting for waiting in self._queue if not waiting.outcome.done()]

    async def _attempt(self) -> None:
        """Run one batch. If its session is lost, it gets one more try, on a new one."""
        batch: list[_Waiting] = []
        try:
            async with self._leader.sessions.hold():
                snapshot = await self._leader.current()
                queries = await self._fill(batch, snapshot)
                if batch:
                    await self._classify(batch, snapshot, queries)
        except HalfsightError as error:
            log.warning("a batch failed", extra={"cause": str(error)})
            # With no batch, there was no session to run one on, and that holds for all who wait.
            for waiting in batch or self._unanswered():
                waiting.tries += 1
                if waiting.tries > 1 or not batch or not isinstance(error, UnavailableError):
                    waiting.end(error)

    async def _fill(self, batch: list[_Waiting], snapshot: Snapshot) -> list[bytes]:
        """Admit the oldest request, and as many more of its kind as fit. Returns their shares."""
        queries: list[bytes] = []
        for waiting in self._unanswered():
            asked = waiting.asked
            if batch and asked.task != batch[0].asked.task:
                continue
            try:
                table = snapshot.table(asked.call.target)
                room = knn.batch_size(asked.method, len(table)) - len(queries)
                if batch and asked.question.queries > room:
                    break
                shares = asked.shares(table, waiting.shares)
                if asked.call.account.id in self._overdrawn:
                    await self._charge(waiting)
            except HalfsightError as refusal:
                waiting.end(refusal)
            else:
                batch.append(waiting)
                queries += shares
        return queries

    async def _charge(self, waiting: _Waiting) -> None:
        if not waiting.paid:
            await self._front.spend(waiting.asked.call, waiting.asked.question.queries)
            waiting.paid = True

    async def _classify(
        self, batch: list[_Waiting], snapshot: Snapshot, queries: list[bytes]
    ) -> None:
        name, _, method = batch[0].asked.task
        table = snapshot.table(name)
        requests = [waiting.asked for waiting in batch]
        await self._leader.announce(requests)
        for waiting in batch:  # while Bob does the same
            try:
                await self._charge(waiting)
            except HalfsightError as refusal:
                self._overdrawn.add(waiting.asked.call.account.id)
                waiting.end(refusal)
        work = self._leader.classify(table, requests, queries)
        # Stopping costs a new session, which only a query that takes minutes is worth.
        slow = method is Method.SORT_AND_SWAP_BY_ROW
        results = await (batch[0].while_wanted(work) if slow else work)
        _BATCHES.labels(method).inc()
        _QUERIES.labels(method).inc(len(queries))
        for waiting, (front, back) in zip(batch, results, strict=True):
            if back.error_kind:
                waiting.end(decode_error(back.error_kind, back.error_message))
            else:
                waiting.end(Outcome(table.dataset, front, back))
