"""A few accounts that post and follow each other, beside what each of them should see."""

from collections.abc import Sequence
from itertools import permutations
from random import Random
from typing import NamedTuple

from halfsight.bench.soak.history import require
from halfsight.clients.feed import FeedClient

_MAX_POSTS = 20


class _Post(NamedTuple):
    id: str
    author: str
    text: str


class Circle:
    """One task drives a circle, so each of its timelines has exactly one right state."""

    def __init__(self, people: Sequence[FeedClient]) -> None:
        self.people = people
        self._people = {feed.account.name: feed for feed in people}
        self._posts: list[_Post] = []
        # By author: the posts since a follower last left, which a new follower may read too.
        self._open: dict[str, set[_Post]] = {name: set() for name in self._people}
        self._readable: dict[tuple[str, str], set[_Post]] = {}  # by follower and followee

    async def post(self, random: Random) -> None:
        if len(self._posts) >= _MAX_POSTS:
            await self.delete(random)
        author, text = random.choice(list(self._people)), f"generated {random.getrandbits(64):x}"
        post = _Post(await self._people[author].post(text), author, text)
        self._posts.append(post)
        self._open[author].add(post)
        for (_, followee), readable in self._readable.items():
            if followee == author:
                readable.add(post)

    async def delete(self, random: Random) -> None:
        if not self._posts:
            await self.post(random)
        post = self._posts.pop(random.randrange(len(self._posts)))
        await self._people[post.author].delete_post(post.id)
        for posts in (*self._open.values(), *self._readable.values()):
            posts.discard(post)

    async def follow(self, random: Random) -> None:
        if len(self._readable) == len(pairs := list(permutations(self._people, 2))):
            await self.unfollow(random)
        follower, followee = random.choice([pair for pair in pairs if pair not in self._readable])
        await self._people[follower].follow(followee)
        await self._people[followee].approve(follower)
        self._readable[follower, followee] = set(self._open[followee])

    async def unfollow(self, random: Random) -> None:
        """End a follow from either side."""
        if not self._readable:
            await self.follow(random)
        follower, followee = random.choice(list(self._readable))
        if random.random() < 0.5:
            await self._people[follower].unfollow(followee)
        else:
            await self._people[followee].remove_follower(follower)
        del self._readable[follower, followee]
        self._open[followee].clear()

    async def read(self, random: Random) -> None:
        await self._check_timeline(random.choice(list(self._people)))

    async def audit(self) -> None:
        for name, feed in self._people.items():
            await self._check_timeline(name)
            following = {(name, each.name) for each in await feed.following()}
            expected = {pair for pair in self._readable if pair[0] == name}
            require(following == expected, f"{name} follows the wrong accounts")

    async def _check_timeline(self, name: str) -> None:
        page = await self._people[name].timeline(10 * _MAX_POSTS)
        shown = [_Post(post.id, post.author, post.text) for post in page.posts]
        expected = [p for p in self._posts[::-1] if p in self._readable.get((name, p.author), ())]
        require(
            shown == expected and not page.refused,
            f"{name}'s timeline has {len(shown)} posts and {len(page.refused)} refusals, "
            f"which are not the {len(expected)} posts due",
        )
