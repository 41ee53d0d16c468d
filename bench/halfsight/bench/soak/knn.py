"""A kNN data set that several clients change and ask, beside its rows in plaintext."""

from random import Random
from typing import NamedTuple

from halfsight.bench.soak.history import History, require
from halfsight.clients.knn import KnnClient
from halfsight.knn import plain
from halfsight.knn.shape import Method
from halfsight.wire.knn import batch_size

ITEMS = [f"item{number}" for number in range(24)]
CLASSES = [f"class{number}" for number in range(16)]  # many, so that a wrong label is rarely right
_METHODS = [Method.SHUFFLE_SELECT] * 8 + [Method.THRESHOLD_KSELECT, Method.SORT_AND_SWAP]
_MAX_K = 5
_OWN_ROWS = 12
_AT_ONCE = 4  # rows a write, and queries a request


class Row(NamedTuple):
    likes: list[int]
    label: int


Rows = dict[tuple[str, str], Row]
"""By account and user, in order of enrolment."""


class Dataset:
    def __init__(self, name: str) -> None:
        self.name = name
        self._rows: History[Rows] = History({})
        self._users = 0

    async def create(self, knn: KnnClient, random: Random) -> None:
        """Make it, with enough rows for any k that belong to a client who takes no more part."""
        await knn.create(self.name, ITEMS, CLASSES, min_k=1)
        await self._put(knn, random, self._new_users(_MAX_K), new=True)

    async def enrol(self, knn: KnnClient, random: Random) -> None:
        if len(self._own(knn)) >= _OWN_ROWS:
            await self.withdraw(knn, random)
        await self._put(knn, random, self._new_users(random.randint(1, _AT_ONCE)), new=True)

    async def update(self, knn: KnnClient, random: Random) -> None:
        if not self._own(knn):
            await self.enrol(knn, random)
        await self._put(knn, random, self._some(knn, random), new=False)

    async def withdraw(self, knn: KnnClient, random: Random) -> None:
        if not self._own(knn):
            await self.enrol(knn, random)
        users = self._some(knn, random)
        gone = {(knn.account.name, user) for user in users}
        async with self._rows.turn:
            rows = {key: row for key, row in self._rows.acknowledged.items() if key not in gone}
            await self._rows.change(rows, knn.withdraw_many(self.name, users))

    async def query(self, knn: KnnClient, random: Random) -> None:
        """Ask one request, half of it near rows. All its labels must fit one state of the rows."""
        method, rows = random.choice(_METHODS), list(self._rows.acknowledged.values())
        queries = [
            random.choice(rows).likes if random.random() < 0.5 else _likes(random)
            for _ in range(min(_AT_ONCE, batch_size(method, len(rows))))
        ]
        await self._check(knn, queries, random.randint(1, _MAX_K), method)

    async def audit(self, knn: KnnClient) -> None:
        """Check that the servers hold each row, and no other."""
        async with self._rows.turn:
            rows = self._rows.acknowledged
            held = (await knn.describe(self.name)).rows
            require(held == len(rows), f"{self.name} has {held} rows and should have {len(rows)}")
            await self._check(knn, [row.likes for row in rows.values()], 1, Method.SHUFFLE_SELECT)

    async def _check(
        self, knn: KnnClient, queries: list[list[int]], k: int, method: Method
    ) -> None:
        with self._rows.reading() as possible:
            stream = knn.classify_many(self.name, map(_named, queries), k=k, method=method)
            labels = [CLASSES.index(label) async for label in stream]
        require(
            any(labels == _rule(rows, queries, k) for rows in possible),
            f"{method} at k = {k} gave labels that fit no state of {self.name}",
        )

    async def _put(self, knn: KnnClient, random: Random, users: list[str], *, new: bool) -> None:
        rows = {user: Row(_likes(random), random.randrange(len(CLASSES))) for user in users}
        given = [(user, _named(likes), CLASSES[label]) for user, (likes, label) in rows.items()]
        keyed = {(knn.account.name, user): row for user, row in rows.items()}
        send = knn.enroll_many if new else knn.update_many
        async with self._rows.turn:
            await self._rows.change(self._rows.acknowledged | keyed, send(self.name, given))

    def _new_users(self, count: int) -> list[str]:
        self._users += count
        return [f"user{number}" for number in range(self._users - count, self._users)]

    def _own(self, knn: KnnClient) -> list[str]:
        return [user for account, user in self._rows.acknowledged if account == knn.account.name]

    def _some(self, knn: KnnClient, random: Random) -> list[str]:
        own = self._own(knn)
        return random.sample(own, random.randint(1, min(len(own), _AT_ONCE)))


def _likes(random: Random) -> list[int]:
    return random.sample(range(len(ITEMS)), random.randint(0, len(ITEMS) // 2))


def _named(likes: list[int]) -> list[str]:
    return [ITEMS[item] for item in likes]


def _rule(rows: Rows, queries: list[list[int]], k: int) -> list[int]:
    likes, labels = zip(*rows.values(), strict=True)
    return plain.classify(likes, labels, queries, k, len(CLASSES))
