"""What `halfsight bench scale` times. A scene sets up generated data of one size for its cases."""

import asyncio
import csv
import sys
import tempfile
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from subprocess import DEVNULL
from time import perf_counter

from halfsight.bench import feed_evaluate, generate
from halfsight.bench.knn_bench import Data
from halfsight.bench.knn_evaluate import enrolled
from halfsight.bench.live_replay import LiveReplay
from halfsight.clients.account import Account
from halfsight.clients.feed import FeedClient
from halfsight.clients.feed.recommender import Training
from halfsight.clients.files import read_community, read_likes, write_community
from halfsight.clients.files.community import Community, Follow
from halfsight.clients.knn import KnnClient
from halfsight.deploy.local import Deployment, local_deployment
from halfsight.deploy.supervisor import POLL_S
from halfsight.errors import UnavailableError
from halfsight.knn import defaults
from halfsight.knn.shape import Method
from halfsight.servers.common import backups
from halfsight.wire.profile import Job

REPEATS = 5
_POSTS_EACH = 20
_EPOCHS = 3  # fixed, since a run that stops by validation would not compare with another


class Clock:
    """Collects the seconds that the chosen cases take."""

    def __init__(self, cases: Collection[str]) -> None:
        self.samples: defaultdict[str, list[float]] = defaultdict(list)
        self.peak_memory: int | None = None
        self._cases = cases

    def turns(self, *cases: str, repeats: int = REPEATS) -> range:
        """Empty unless one of these cases was chosen."""
        return range(repeats if set(cases) & set(self._cases) else 0)

    @contextmanager
    def __call__(self, case: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self.samples[case].append(perf_counter() - start)


@dataclass(frozen=True)
class Scene:
    """`usual` counts `what`, and is None where there is no size. `cases` describes each."""

    play: Callable[[int, Clock], Awaitable[None]]
    usual: int | None
    least: int
    what: str
    cases: Mapping[str, str]


async def _start_up(_: int, clock: Clock) -> None:
    command = [sys.executable, "-c", "from halfsight.cli.main import main; main()", "--help"]
    for _ in clock.turns("help"):
        with clock("help"):
            process = await asyncio.create_subprocess_exec(*command, stdout=DEVNULL)
            if await process.wait():
                raise UnavailableError("`halfsight --help` failed")


async def _likes_file(rows: int, clock: Clock) -> None:
    with tempfile.TemporaryDirectory(prefix="halfsight-") as folder:
        path = Path(folder, "likes.csv")
        with path.open("w", newline="") as file:
            pairs = ((r.user, item) for r in Data.generated(rows).task.rows for item in r.likes)
            csv.writer(file).writerows(chain([("user", "item")], pairs))
        for _ in clock.turns("read-likes", repeats=3):
            await asyncio.sleep(0)
            with clock("read-likes"):
                read_likes(path)


async def _feed_files(posts: int, clock: Clock) -> None:
    with tempfile.TemporaryDirectory(prefix="halfsight-") as folder:
        write_community(generate.community(posts // 100, posts=100), folder)
        for _ in clock.turns("read-feed", repeats=3):
            await asyncio.sleep(0)
            with clock("read-feed"):
                read_community(folder)


async def _knn(rows: int, clock: Clock) -> None:
    task = Data.generated(rows).task
    _, likes, label = task.rows[0]
    async with local_deployment([Job.KNN]) as deployment:
        admin = Account.admin(deployment.admin_key(Job.KNN))
        async with enrolled(task, deployment.profile, admin, keep=True) as run:
            knn, name = run.knn, run.dataset
            clock.samples["enrol"].append(run.enroll_s)
            if turns := len(clock.turns("query", "query-after-enrol")):
                times = await run.time_singles(defaults.K, Method.SHUFFLE_SELECT, 3 * turns)
                clock.samples["query"] += [ms / 1000 for ms in times[turns:]]
            for turn in clock.turns("enrol-one", "query-after-enrol"):
                with clock("enrol-one"):
                    await knn.enroll(name, likes, label, user=f"newcomer{turn}")
                with clock("query-after-enrol"):
                    await knn.classify(name, likes)
            for turn in clock.turns("withdraw"):
                with clock("withdraw"):
                    await knn.withdraw(name, user=task.rows[turn * rows // REPEATS].user)
            await _back_up(deployment, Job.KNN, clock)
            for _ in clock.turns("knn-restart", repeats=1):
                deployment.stop()
                with clock("knn-restart"):
                    await _start(deployment)
                    async with KnnClient.connect(deployment.profile, knn.account) as anew:
                        await anew.classify(name, likes)
        clock.peak_memory = max(deployment.peak_memory().values())


async def _network(people: int, clock: Clock) -> None:
    """One account follows, and is followed by, all the others."""
    made = generate.community(people, reposts=0, posts=_POSTS_EACH)
    others = made.users
    follows = [Follow(*pair) for name in others for pair in ((name, "hub"), ("hub", name))]
    community = Community(made.posts, follows, [], [])
    async with (
        local_deployment([Job.FEED]) as deployment,
        LiveReplay.open(deployment, community) as replay,
    ):
        await replay.before_cut()
        hub = replay.clients["hub"]
        for _ in clock.turns("timeline"):
            with clock("timeline"):
                await hub.timeline()
        for _ in clock.turns("sync", "ranked", repeats=1):
            with clock("sync"):
                await hub.sync()
            with clock("ranked"):
                await hub.ranked()
        for turn in clock.turns("remove-follower"):
            with clock("remove-follower"):
                await hub.remove_follower(others[turn])
        await _back_up(deployment, Job.FEED, clock)
        for _ in clock.turns("feed-restart", repeats=1):
            deployment.stop()
            with clock("feed-restart"):
                await _start(deployment)
                async with FeedClient.connect(deployment.profile, hub.account) as anew:
                    await anew.timeline()
        clock.peak_memory = max(deployment.peak_memory().values())


async def _training(users: int, clock: Clock) -> None:
    community = generate.community(users, posts=10)
    servers = local_deployment([Job.FEED])
    stats = (await feed_evaluate.evaluate(community, servers, Training(epochs=_EPOCHS))).stats
    clock.samples["train"].append(stats["train_s"] or 0)
    clock.peak_memory = int(stats["server_peak_bytes"] or 0)


async def _back_up(deployment: Deployment, job: Job, clock: Clock) -> None:
    backups.all_schemas()  # imports every role's tables, which only the first turn would pay for
    for turn in clock.turns(f"{job}-backup", repeats=3):
        await asyncio.sleep(0)
        with clock(f"{job}-backup"):
            backups.backup(deployment.homes[job.front], deployment.root / f"backup-{turn}.db")


async def _start(deployment: Deployment) -> None:
    for _ in deployment.starting():
        await asyncio.sleep(POLL_S)


SCENES = [
    Scene(_start_up, None, 0, "", {"help": "`halfsight --help`, in a new process"}),
    Scene(_likes_file, 8000, 50, "profiles", {"read-likes": "read a likes file"}),
    Scene(_feed_files, 20_000, 200, "posts", {"read-feed": "read a feed folder"}),
    Scene(
        _knn,
        8000,
        50,
        "profiles",
        {
            "enrol": "enrol them all",
            "query": "one query",
            "enrol-one": "enrol one more",
            "query-after-enrol": "the query right after that",
            "withdraw": "withdraw one",
            "knn-backup": "back up Alice's store",
            "knn-restart": "start all servers, to the first label",
        },
    ),
    Scene(
        _network,
        100,
        REPEATS,
        "friends",
        {
            "timeline": "a page of the timeline",
            "sync": f"fetch {_POSTS_EACH} posts from each",
            "ranked": "a ranked visit after that",
            "remove-follower": "remove one follower",
            "feed-backup": "back up the SP's store",
            "feed-restart": "start all servers, to the first page",
        },
    ),
    Scene(_training, 64, 24, "users", {"train": f"{_EPOCHS} epochs of blind training"}),
]
