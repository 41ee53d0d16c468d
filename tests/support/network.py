"""People on a feed deployment, and a way to tamper with the SP's own store."""

import sqlite3
import uuid
from contextlib import asynccontextmanager, closing

from halfsight.clients.account import Account
from halfsight.clients.feed import FeedClient
from tests.support.accounts import admin_of, invitation


class Town:
    """Makes registered accounts on one channel. Names get a suffix, so tests can share servers."""

    def __init__(self, deployment, channel):
        self.deployment = deployment
        self.channel = channel
        self.suffix = uuid.uuid4().hex[:6]

    async def join(self, name, state=None):
        feed = self.channel.as_account(Account.generate(f"{name}_{self.suffix}"), state=state)
        await feed.register(invitation(self.deployment, "feed"))
        return feed

    async def people(self, *names):
        return [await self.join(name) for name in names]

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.deployment.folder("sp") / "sp.db", 10)) as db, db:
            return db.execute(statement, values).fetchall()


@asynccontextmanager
async def town_of(deployment):
    async with FeedClient.connect(deployment.profile, admin_of(deployment, "feed")) as channel:
        yield Town(deployment, channel)


def name(feed):
    return feed.account.name


async def follows(follower, *followees):
    for followee in followees:
        await follower.follow(name(followee))
        await followee.approve(name(follower))


async def texts(feed, limit=100):
    """The newest-first timeline, in which nothing may be refused."""
    page = await feed.timeline(limit)
    assert page.refused == []
    return [post.text for post in page.posts]
