"""Enrolling a labelled table and classifying queries, through the client and real servers."""

import secrets
import statistics
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice, pairwise
from typing import Self

from halfsight.clients.account import Account
from halfsight.clients.admin import invite
from halfsight.clients.knn import KnnClient, Label, Row
from halfsight.clients.knn.catalogue import choose_catalogue, labelled_rows
from halfsight.clients.progress import Progress, silent
from halfsight.deploy.local import Deployment, Traffic
from halfsight.knn.shape import Method, Shape, check_k
from halfsight.wire.grants import MAX_BUDGET
from halfsight.wire.profile import Job, Profile
from halfsight.wire.rights import Right

SINGLES = 20
_WARM_UPS = 3


@dataclass(frozen=True)
class Task:
    """What to enrol and what to ask. `skipped` counts the training users with no label."""

    items: list[str] = field(repr=False)
    classes: list[str]
    rows: list[Row] = field(repr=False)
    queries: Mapping[str, Sequence[str]] = field(repr=False)
    skipped: int

    @classmethod
    def of(
        cls,
        likes: Mapping[str, Sequence[str]],
        labels: Mapping[str, str],
        queries: Mapping[str, Sequence[str]],
        top_items: int | None = None,
    ) -> Self:
        """Rows come in the order of `labels`, and classes in the order of their text."""
        rows, skipped = labelled_rows(likes, labels)
        items = choose_catalogue((row.likes for row in rows), top_items)
        classes = sorted(set(labels.values()))
        Shape(len(items), len(classes))  # refused now, and not after the servers have started
        return cls(items, classes, rows, queries, skipped)


@dataclass(frozen=True)
class Run:
    """A task's rows, enrolled in a data set of their own."""

    task: Task
    knn: KnnClient
    dataset: str
    enroll_s: float

    async def classify_all(
        self, k: int, method: Method, progress: Progress = silent
    ) -> tuple[dict[str, Label], float]:
        """Every query's label, from one stream, and the seconds that they took in all."""
        queries, start = self.task.queries, time.perf_counter()
        stream = self.knn.classify_many(
            self.dataset, queries, k=k, method=method, progress=progress
        )
        labels = [label async for label in stream]
        return dict(zip(queries, labels, strict=True)), time.perf_counter() - start

    async def time_singles(self, k: int, method: Method, count: int) -> list[float]:
        """The milliseconds from call to label of queries sent one at a time.

        There is no pause between them, so work that the dealer does ahead is counted too.
        """
        times = []
        for likes in self._some(count):
            start = time.perf_counter()
            await self.knn.classify(self.dataset, likes, k=k, method=method)
            times.append(1000 * (time.perf_counter() - start))
        return times

    async def meter_singles(
        self, k: int, method: Method, count: int, meter: Callable[[], Traffic]
    ) -> list[Traffic]:
        """The traffic of each of some queries. Reading the meter would distort their times."""
        readings = [meter()]
        for likes in self._some(count):
            await self.knn.classify(self.dataset, likes, k=k, method=method)
            readings.append(meter())
        return [after - before for before, after in pairwise(readings)]

    def _some(self, count: int) -> list[Sequence[str]]:
        return list(islice(cycle(self.task.queries.values() or [()]), count))


@asynccontextmanager
async def enrolled(
    task: Task, profile: Profile, admin: Account, *, keep: bool = False, progress: Progress = silent
) -> AsyncIterator[Run]:
    """Enrol a task under a new account and data set. Both go at the end, unless `keep` is set."""
    name = f"evaluation-{secrets.token_hex(4)}"
    invitation = invite(profile, admin, Job.KNN, Right.BULK | Right.ASK, budget=MAX_BUDGET)
    async with KnnClient.connect(profile, admin) as owner, AsyncExitStack() as undo:
        knn = owner.as_account(Account.generate(name))
        await knn.register(invitation)
        undo.push_async_callback(knn.delete_account)
        await owner.create(name, task.items, task.classes, min_k=1)
        undo.push_async_callback(owner.delete, name)
        if keep:
            undo.pop_all()
        start = time.perf_counter()
        await knn.enroll_many(name, task.rows, progress=progress)
        yield Run(task, knn, name, time.perf_counter() - start)


@dataclass(frozen=True)
class Evaluation:
    labels: dict[str, Label] = field(repr=False)
    stats: dict[str, float]

    def score(self, truth: Mapping[str, str]) -> tuple[int, int]:
        """How many labels are right, and how many have a true label to compare with."""
        known = [user for user in self.labels if user in truth]
        return sum(self.labels[user] == truth[user] for user in known), len(known)


async def evaluate(
    task: Task,
    servers: AbstractAsyncContextManager[Deployment],
    k: int,
    method: Method = Method.SHUFFLE_SELECT,
    *,
    singles: int = 0,
    progress: Progress = silent,
) -> Evaluation:
    """Start a throwaway deployment and run a task on it, first measuring `singles` lone queries."""
    check_k(k, len(task.rows))
    async with servers as deployment:
        admin = Account.admin(deployment.admin_key(Job.KNN))
        async with enrolled(task, deployment.profile, admin, keep=True, progress=progress) as run:
            stats = {"enroll_s": run.enroll_s}
            if singles:  # before the stream, whose leftover correlations would flatter them
                times = (await run.time_singles(k, method, _WARM_UPS + singles))[_WARM_UPS:]
                meter = partial(deployment.traffic, Job.KNN)
                traffic = await run.meter_singles(k, method, singles, meter)
                stats["single_ms_median"] = statistics.median(times)
                stats["rounds"] = statistics.median_high(each.rounds for each in traffic)
                stats["bytes_per_query"] = sum(each.bytes for each in traffic) // singles
            labels, seconds = await run.classify_all(k, method, progress)
            stats["batch_ms_per_query"] = 1000 * seconds / max(len(labels), 1)
            stats["peak_memory_bytes"] = max(deployment.peak_memory().values())
    return Evaluation(labels, stats)
