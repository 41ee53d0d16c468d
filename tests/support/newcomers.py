"""A script that uses both jobs, given a profile, two feed invitations and one for kNN."""

import asyncio
import sys

from halfsight.clients.account import Account
from halfsight.clients.feed.client import FeedClient
from halfsight.clients.knn import KnnClient
from halfsight.wire.profile import Profile


async def main(path, first, second, third):
    profile = Profile.load(path)
    async with KnnClient.connect(profile, Account.generate("ada")) as knn:
        await knn.register(third)
        await knn.create("pages", items=["Chess", "Jazz"], classes=["lark", "owl"], min_k=1)
        await knn.enroll_many("pages", [("a", {"Chess"}, "lark"), ("b", {"Jazz"}, "owl")])
        print(await knn.classify("pages", likes={"Jazz"}, k=1))
    async with (
        FeedClient.connect(profile, Account.generate("ada")) as ada,
        FeedClient.connect(profile, Account.generate("ben")) as ben,
    ):
        await ada.register(first)
        await ben.register(second)
        await ben.follow("ada")
        await ada.approve("ben")
        liked = await ada.post("jazz tonight")
        for number in range(5):
            await ada.post(f"chess puzzle {number}")
        await ben.sync()
        await ben.repost(liked)
        print("groups", await ben.contribute())
        print(*sorted(post.text for post in (await ben.ranked()).posts), sep="\n")


asyncio.run(main(*sys.argv[1:]))
