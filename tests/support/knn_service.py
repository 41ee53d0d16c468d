"""Accounts and data sets on a running kNN deployment, and the answers that it must give."""

import secrets
from contextlib import asynccontextmanager

from halfsight.clients.account import Account
from halfsight.clients.knn import KnnClient
from halfsight.knn import plain
from halfsight.wire.rights import Right
from tests.support.accounts import invitation

OWNER = Right.ADMIN | Right.BULK | Right.ASK


def fresh_name():
    return f"n{secrets.token_hex(6)}"


@asynccontextmanager
async def member(deployment, rights=OWNER, budget=10**6, **options):
    """A client for a new account."""
    account = Account.generate(fresh_name())
    async with KnnClient.connect(deployment.profile, account, **options) as knn:
        await knn.register(invitation(deployment, "knn", rights, budget))
        yield knn


async def filled(knn, rows, items="abcdefgh", classes="xyz", min_k=1):
    """The name of a new data set of (likes, label) rows, whose users are "0", "1" and so on."""
    name = fresh_name()
    await knn.create(name, list(items), list(classes), min_k=min_k)
    await knn.enroll_many(
        name, [(str(user), list(likes), label) for user, (likes, label) in enumerate(rows)]
    )
    return name


async def answers(knn, dataset, queries, k, **options):
    stream = knn.classify_many(dataset, [list(query) for query in queries], k=k, **options)
    return [label async for label in stream]


def expected(rows, queries, k, items="abcdefgh", classes="xyz"):
    """The plaintext rule's labels for (likes, label) rows."""
    places = {item: place for place, item in enumerate(items)}

    def positions(likes):
        return {places[item] for item in likes if item in places}

    profiles = [positions(likes) for likes, _ in rows]
    labels = [classes.index(label) for _, label in rows]
    found = plain.classify(profiles, labels, list(map(positions, queries)), k, len(classes))
    return [classes[index] for index in found]


def random_likes(random, items="abcdefgh"):
    return random.sample(items, random.randint(0, len(items)))


def random_rows(random, count, items="abcdefgh", classes="xyz"):
    return [(random_likes(random, items), random.choice(classes)) for _ in range(count)]
