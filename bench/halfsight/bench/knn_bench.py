"""The kNN paper's Table I, measured through real servers and beside other systems."""

import math
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from time import perf_counter
from typing import Self

from halfsight.bench import generate, published
from halfsight.bench.knn_evaluate import Run, Task, enrolled
from halfsight.bench.peers import Peer, PeerError
from halfsight.bench.report import Kind, Spread
from halfsight.clients.account import Account
from halfsight.clients.progress import Progress, silent
from halfsight.deploy.local import Deployment, Traffic
from halfsight.errors import InvalidInputError
from halfsight.knn import plain
from halfsight.knn.shape import Method, check_k
from halfsight.wire.profile import Job, Profile

SIZES = (500, 5000, 8000)
KS = (16, 32)
METHODS = (Method.SHUFFLE_SELECT, Method.THRESHOLD_KSELECT, Method.SORT_AND_SWAP)
SCIKIT_LEARN = "scikit-learn"
PLAIN_RULE = "plaintext rule"

_ITEMS, _QUERIES = 600, 300  # of generated data
_WARM_UPS = 3  # servers stock up for two queries while idle, and these use that up
_FAST_STREAM_S, _SLOW_STREAM_S = 90.0, 3.0


@dataclass(frozen=True)
class Data:
    """A task, the true labels of any of its queries, and where both came from."""

    task: Task
    truth: Mapping[str, str] = field(repr=False)
    source: str

    @classmethod
    def generated(cls, rows: int) -> Self:
        made = generate.likes(rows, _ITEMS, queries=_QUERIES)
        task = Task.of(made.rows, made.labels, made.queries)
        return cls(task, made.truth, f"generated likes, {len(task.items):,} items")

    def accuracy(self, labels: Mapping[str, str]) -> float | None:
        known = [labels[user] == self.truth[user] for user in labels if user in self.truth]
        return sum(known) / len(known) if known else None


@dataclass(frozen=True)
class Plan:
    sizes: Sequence[int] = SIZES
    ks: Sequence[int] = KS
    methods: Sequence[Method] = METHODS
    repeats: int = 9
    stream_s: float | None = None
    peers: Sequence[Peer] = ()

    def check(self, task: Task) -> None:
        if not task.queries:
            raise InvalidInputError("there are no queries to time")
        if max(self.sizes) > len(task.rows):
            raise InvalidInputError(
                f"n = {max(self.sizes):,} is more than the {len(task.rows):,} labelled profiles"
            )
        check_k(max(self.ks), min(self.sizes))

    def streamed(self, single_s: float, available: int, *, slow: bool = False) -> int:
        """How many queries a stream gets: as many as would fit its time if sent singly."""
        allowed = self.stream_s or (_SLOW_STREAM_S if slow else _FAST_STREAM_S)
        return math.ceil(min(allowed / single_s, available))


def sizes_for(rows: int) -> list[int]:
    """The paper's sizes, as far as the data goes."""
    return sorted({min(size, rows) for size in SIZES})


@dataclass(frozen=True)
class Result:
    """One system at one size. `exact` of its `queries` got the plaintext rule's answer."""

    n: int | None
    k: int | None
    system: str
    kind: Kind
    single_s: Spread | float | None = None
    stream_s: float | None = None
    rounds: float | None = None
    bytes: float | None = None
    peak_memory_bytes: int | None = None
    queries: float | None = None
    exact: float | None = None
    accuracy: float | None = None
    partial_accuracy: float | None = None
    """In place of `accuracy`, from a stream that took only the first queries."""
    failure: str | None = None


@dataclass(frozen=True)
class Target:
    """Servers to measure. Traffic and memory can be read only from those that we started."""

    profile: Profile
    admin: Account
    local: Deployment | None = None

    def peak_memory(self) -> int | None:
        return max(self.local.peak_memory().values()) if self.local else None


@asynccontextmanager
async def started(servers: AbstractAsyncContextManager[Deployment]) -> AsyncIterator[Target]:
    async with servers as local:
        yield Target(local.profile, Account.admin(local.admin_key(Job.KNN)), local)


async def measure(
    data: Data,
    plan: Plan,
    target: Callable[[], AbstractAsyncContextManager[Target]],
    progress: Progress = silent,
) -> list[Result]:
    """Each size and method gets a new `target()`, so that its memory and stock are its own."""
    plan.check(data.task)
    results: list[Result] = []
    steps = len(plan.methods) + 1 + len(plan.peers)
    for n in plan.sizes:
        done = iter(range(steps + 1))
        stage = f"n = {n:,}"
        size = _Size(data, plan, replace(data.task, rows=data.task.rows[:n]))
        for method in plan.methods:
            progress(stage, next(done), steps)
            async with target() as servers:
                results += await size.private(servers, method)
        progress(stage, next(done), steps)
        for k in plan.ks:
            results += [size.scikit_learn(k), size.answered(k, PLAIN_RULE, size.expected[k])]
        for peer in plan.peers:
            progress(stage, next(done), steps)
            if peer.takes("n", "k"):
                results += [await _peer(peer, n, k) for k in plan.ks]
            elif n == max(plan.sizes):
                results.append(await _peer(peer, None, None))
        progress(stage, steps, steps)
        results += [result for k in plan.ks for result in _published(n, k)]
    return results


class _Size:
    """The first n rows, and the right answers for them."""

    def __init__(self, data: Data, plan: Plan, task: Task) -> None:
        self._data, self._plan, self._task = data, plan, task
        self.expected = {k: plain_labels(task, k) for k in plan.ks}

    async def private(self, target: Target, method: Method) -> list[Result]:
        results = []
        async with enrolled(
            self._task, target.profile, target.admin, keep=bool(target.local)
        ) as run:
            meter = partial(target.local.traffic, Job.KNN) if target.local else None
            # All of these come before any stream, whose leftover stock would flatter them.
            singles = {k: await self._singles(run, k, method, meter) for k in self._plan.ks}
            for k, (single_s, traffic, labels) in singles.items():
                stream_s = None
                if not labels:
                    slow = method is not Method.SHUFFLE_SELECT
                    some = _first(run, self._plan.streamed(single_s.value, self._count, slow=slow))
                    labels, seconds = await some.classify_all(k, method)
                    stream_s = seconds / len(labels)
                result = self.answered(k, method, labels, Kind.OURS)
                result = replace(result, single_s=single_s, stream_s=stream_s)
                if traffic:
                    rounds = Spread.of(each.rounds for each in traffic).value
                    sent = Spread.of(each.bytes for each in traffic).value
                    result = replace(result, rounds=rounds, bytes=sent)
                results.append(result)
            peak = target.peak_memory()
        return [replace(result, peak_memory_bytes=peak) for result in results]

    async def _singles(
        self, run: Run, k: int, method: Method, meter: Callable[[], Traffic] | None
    ) -> tuple[Spread, list[Traffic], Mapping[str, str]]:
        """Lone queries' time and traffic. The one-row schedule's only query gives its label too."""
        repeats = self._plan.repeats
        if method is Method.SORT_AND_SWAP_BY_ROW:
            before = meter() if meter else None
            labels, seconds = await _first(run, 1).classify_all(k, method)
            return Spread.of([seconds]), [meter() - before] if meter and before else [], labels
        times = (await run.time_singles(k, method, _WARM_UPS + repeats))[_WARM_UPS:]
        # Only shuffle-select's traffic varies from one query to the next.
        metered = repeats if method is Method.SHUFFLE_SELECT else min(repeats, 3)
        traffic = await run.meter_singles(k, method, metered, meter) if meter else []
        return Spread.of(ms / 1000 for ms in times), traffic, {}

    def scikit_learn(self, k: int) -> Result:
        """Brute force on dense rows, which its Jaccard needs. It breaks ties in its own way."""
        from sklearn.neighbors import KNeighborsClassifier
        from sklearn.preprocessing import MultiLabelBinarizer

        task, known = self._task, set(self._task.items)
        encoder = MultiLabelBinarizer(classes=task.items, sparse_output=True).fit([])
        rows, queries = (
            encoder.transform([known.intersection(likes) for likes in table]).astype(bool).toarray()
            for table in ([row.likes for row in task.rows], task.queries.values())
        )
        model = KNeighborsClassifier(k, algorithm="brute", metric="jaccard")
        model.fit(rows, [task.classes.index(row.label) for row in task.rows])
        times = []
        for turn in range(_WARM_UPS + self._plan.repeats):
            start = perf_counter()
            model.predict(queries[[turn % len(queries)]])
            times.append(perf_counter() - start)
        single_s = Spread.of(times[_WARM_UPS:])
        batch = queries[: self._plan.streamed(single_s.value, self._count)]
        start = perf_counter()
        answers = model.set_params(n_jobs=2).predict(batch)
        stream_s = (perf_counter() - start) / len(batch)
        labels = {user: task.classes[i] for user, i in zip(task.queries, answers, strict=False)}
        return replace(self.answered(k, SCIKIT_LEARN, labels), single_s=single_s, stream_s=stream_s)

    def answered(
        self, k: int, system: str, labels: Mapping[str, str], kind: Kind = Kind.BASELINE
    ) -> Result:
        exact = sum(label == self.expected[k][user] for user, label in labels.items())
        result = Result(len(self._task.rows), k, system, kind, queries=len(labels), exact=exact)
        if len(labels) < self._count:
            return replace(result, partial_accuracy=self._data.accuracy(labels))
        return replace(result, accuracy=self._data.accuracy(labels))

    @property
    def _count(self) -> int:
        return len(self._task.queries)


def plain_labels(task: Task, k: int) -> dict[str, str]:
    """Each query's label by the plaintext rule."""
    index = {item: number for number, item in enumerate(task.items)}
    answers = plain.classify(
        [[index[item] for item in row.likes if item in index] for row in task.rows],
        [task.classes.index(row.label) for row in task.rows],
        [[index[item] for item in likes if item in index] for likes in task.queries.values()],
        k,
        len(task.classes),
    )
    return {user: task.classes[i] for user, i in zip(task.queries, answers, strict=True)}


def _first(run: Run, count: int) -> Run:
    queries = dict(islice(run.task.queries.items(), count))
    return replace(run, task=replace(run.task, queries=queries))


async def _peer(peer: Peer, n: int | None, k: int | None) -> Result:
    result = Result(n, k, peer.name, Kind.PEER)
    try:
        found = await peer.run("single_ms_median", n=n, k=k)
    except PeerError as error:  # no reason to lose all else that was measured
        return replace(result, failure=str(error))
    single_s = found["single_ms_median"] / 1000
    return replace(result, single_s=single_s, queries=found.get("of"), exact=found.get("exact"))


def _published(n: int, k: int) -> list[Result]:
    if (row := published.TABLE_ONE.get((n, k))) is None:
        return []
    return [
        Result(n, k, method, Kind.PUBLISHED, single_s=seconds, accuracy=row.accuracy)
        for method, seconds in row.seconds.items()
    ]
