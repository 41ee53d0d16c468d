"""Clients of both jobs, and the mix of operations that they draw from."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from random import Random
from secrets import token_hex
from typing import Self

from halfsight.bench.soak.feed import Circle
from halfsight.bench.soak.history import require
from halfsight.bench.soak.knn import Dataset
from halfsight.bench.soak.links import Line, Weather
from halfsight.bench.soak.training import Panel, favourite_of
from halfsight.clients.feed import FeedClient
from halfsight.clients.knn import KnnClient
from halfsight.clients.progress import Progress, silent
from halfsight.deploy.local import Deployment
from halfsight.feed.blind.settings import MIN_CHANGED
from halfsight.wire.profile import Job
from halfsight.wire.rights import Right

Operation = Callable[[Random], Awaitable[None]]

_CIRCLE = 3
_CLIENTS_A_DATASET = 10


class Actor:
    """One client. It does one thing at a time, and raises `IntegrityError` at a wrong answer."""

    def __init__(
        self, knn: KnnClient, dataset: Dataset, circle: Circle, panel: Panel, random: Random
    ) -> None:
        self.knn = knn
        self.circle = circle
        self._random = random
        self.operations: dict[str, tuple[int, Operation]] = {
            "enrol": (8, partial(dataset.enrol, knn)),
            "update": (3, partial(dataset.update, knn)),
            "withdraw": (4, partial(dataset.withdraw, knn)),
            "query": (25, partial(dataset.query, knn)),
            "post": (20, circle.post),
            "delete": (3, circle.delete),
            "follow": (7, circle.follow),
            "unfollow": (4, circle.unfollow),
            "read": (20, circle.read),
            "fetch": (5, panel.fetch),
        }

    async def act(self) -> str:
        weights = [weight for weight, _ in self.operations.values()]
        (name,) = self._random.choices(list(self.operations), weights)
        await self.operations[name][1](self._random)
        return name


class World:
    def __init__(self, weather: Weather, panel: Panel) -> None:
        self.weather = weather
        self.actors: list[Actor] = []
        self.done: Counter[str] = Counter()
        self._panel = panel
        self._datasets: dict[Dataset, KnnClient] = {}

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        deployment: Deployment,
        clients: int,
        seed: int,
        loss: float = 0.0,
        progress: Progress = silent,
    ) -> AsyncIterator[Self]:
        """Join a `blind` deployment of both jobs. `loss` is the chance of losing each message."""
        random, tag = Random(seed), token_hex(3)
        weather = Weather(loss, Random(random.random()))
        async with AsyncExitStack() as stack:
            line = partial(Line, deployment, weather=weather, stack=stack)
            feed = line(Job.FEED)
            panel = [await feed.join(FeedClient, f"p{tag}_{n}") for n in range(MIN_CHANGED)]
            accounts = [each.connection for each in panel]
            world = cls(weather, Panel(feed.admin(), accounts, await favourite_of(accounts[0])))
            rights = Right.BULK | Right.ASK
            keeper = await line(Job.KNN).join(KnnClient, f"k{tag}", rights | Right.ADMIN)
            for number in range(clients):
                progress("Joining", number, clients)
                name, feed = f"c{tag}_{number}", line(Job.FEED)
                if number % _CLIENTS_A_DATASET == 0:
                    await (dataset := Dataset(name)).create(keeper, random)
                    world._datasets[dataset] = keeper
                knn = await line(Job.KNN).join(KnnClient, name, rights)
                circle = Circle(
                    [await feed.join(FeedClient, f"{name}_{n}") for n in range(_CIRCLE)]
                )
                own = Random(random.random())
                world.actors.append(Actor(knn, dataset, circle, world._panel, own))
            yield world
            for contributor in panel:
                await contributor.withdraw()

    async def act(self, actor: Actor) -> None:
        name = await actor.act()
        self.done[name] += 1

    async def train(self, random: Random) -> None:
        await self._panel.train(random)
        self.done["train"] += 1

    @asynccontextmanager
    async def busy(self, random: Random) -> AsyncIterator[None]:
        """Have all act and train for the block, and then finish what they have begun."""
        ended = asyncio.Event()

        async def repeat(work: Callable[[], Awaitable[None]]) -> None:
            while not ended.is_set():
                await work()

        async with asyncio.TaskGroup() as group:
            group.create_task(repeat(partial(self.train, Random(random.random()))))
            for actor in self.actors:
                group.create_task(repeat(partial(self.act, actor)))
            yield
            ended.set()

    async def audit(self) -> None:
        """With nobody acting, check that the servers hold all that they acknowledged."""
        await self._panel.audit()
        for dataset, keeper in self._datasets.items():
            await dataset.audit(keeper)
        for actor in self.actors:
            await actor.circle.audit()
            require(not (await actor.knn.status()).lost, "an upload is reported lost")
