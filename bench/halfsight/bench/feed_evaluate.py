"""Replay a community on throwaway servers, train, and score its held-out posts."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass
from time import perf_counter

from halfsight.bench.live_replay import LiveReplay
from halfsight.clients.feed.recommender import Training
from halfsight.clients.files.community import Community
from halfsight.clients.progress import Progress, silent
from halfsight.deploy.local import Deployment
from halfsight.errors import InvalidInputError, NotReadyError
from halfsight.feed.metrics import mean_average_precision
from halfsight.wire.profile import Job


@dataclass(frozen=True)
class Evaluation:
    scores: list[float]
    """One for each held-out row."""
    stats: dict[str, float | None]
    """`map` is None if no row is marked as reposted."""
    notes: Counter[str]


async def evaluate(
    community: Community,
    servers: AbstractAsyncContextManager[Deployment],
    settings: Training | None = None,
    *,
    refine: bool = True,
    progress: Progress = silent,
) -> Evaluation:
    if not community.heldout:
        raise InvalidInputError("the held-out table has no rows, so there is nothing to score")
    seconds = dict.fromkeys(("replay_s", "contribute_s", "train_s", "rank_s"), 0.0)

    @contextmanager
    def timed(key: str) -> Iterator[None]:
        start = perf_counter()
        yield
        seconds[key] += perf_counter() - start

    async with servers as deployment, LiveReplay.open(deployment, community, progress) as replay:
        with timed("replay_s"):
            await replay.before_cut(settings)
        with timed("contribute_s"):
            contributors = await replay.contribute()
        idle = deployment.traffic(Job.FEED)
        with timed("train_s"):
            try:
                await replay.train(settings)
            except NotReadyError:
                if not refine:
                    raise
                few = "contributors, too few for a shared model, so each device ranked alone"
                replay.notes[few] = contributors
        train_bytes = (deployment.traffic(Job.FEED) - idle).bytes
        with timed("rank_s"):
            await replay.learn()
        with timed("replay_s"):
            await replay.after_cut()
        with timed("rank_s"):
            scores = await replay.scores(refine=refine)
        unrefined = await replay.scores(refine=False) if refine else scores
        peak = max(deployment.peak_memory().values())
    stats = {"map": _precision(community, scores), **seconds, "train_bytes": train_bytes}
    return Evaluation(
        scores,
        stats | {"map_unrefined": _precision(community, unrefined), "server_peak_bytes": peak},
        replay.notes,
    )


def _precision(community: Community, scores: list[float]) -> float | None:
    marks = [bool(row.reposted) for row in community.heldout]
    users = [row.user for row in community.heldout]
    return mean_average_precision(users, marks, scores) if any(marks) else None
