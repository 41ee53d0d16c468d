"""Replay a community through the public client and running servers, one device a user."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from itertools import pairwise
from typing import Self, TypeVar

from halfsight.clients.account import Account
from halfsight.clients.admin import invite
from halfsight.clients.feed import Draft, FeedClient, OutsidePost, Scorer, training
from halfsight.clients.feed import Post as Delivered
from halfsight.clients.feed.recommender import Trained, Training
from halfsight.clients.files.community import Community, Post
from halfsight.clients.files.timeline import SeenPost
from halfsight.clients.progress import Progress, silent
from halfsight.crypto.posts import MAX_TEXT_BYTES
from halfsight.deploy.local import Deployment
from halfsight.errors import LimitError
from halfsight.wire.profile import Job

T = TypeVar("T")

# Posts published before the readers look. A device keeps more than this, so none is missed.
ROUND = 15_000
_AT_ONCE = 8


class LiveReplay:
    """Call `before_cut`, `contribute`, `train`, `after_cut` and `scores`, in that order.

    Within a round, each author's posts go in one call. Nothing reads the `reposted` column.
    """

    def __init__(
        self, deployment: Deployment, community: Community, progress: Progress, round_size: int
    ) -> None:
        self.clients: dict[str, FeedClient] = {}
        self.ids: dict[str, str] = {}
        """The id that each of the community's posts got in the network."""
        self.notes: Counter[str] = Counter()
        """How many rows could not be replayed as they stood, and why."""
        self._community = community
        self._cut = community.cut
        self._posts = {post.id: post for post in community.posts}
        self._reposts = self._early_reposts()
        self._profile = deployment.profile
        self._admin = Account.admin(deployment.admin_key(Job.FEED))
        self._devices = deployment.root / "devices"
        self._progress = progress
        self._round_size = round_size
        self._scorers: dict[str, Scorer] = {}
        self._delivered: dict[tuple[str, str], Delivered] = {}

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        deployment: Deployment,
        community: Community,
        progress: Progress = silent,
        round_size: int = ROUND,
    ) -> AsyncIterator[Self]:
        replay = cls(deployment, community, progress, round_size)
        accounts = {user: Account.generate(user) for user in community.users}
        for post in community.posts:
            if len(post.text.encode()) > MAX_TEXT_BYTES:
                raise LimitError(f"post {post.id} is over the limit of {MAX_TEXT_BYTES:,} bytes")
        async with FeedClient.connect(replay._profile, replay._admin) as channel:
            try:
                for number, (user, account) in enumerate(accounts.items()):
                    state = replay._devices / str(number)
                    replay.clients[user] = channel.as_account(account, state=state)
                    await asyncio.sleep(0)
                yield replay
            finally:
                for client in replay.clients.values():
                    await client.close()

    async def before_cut(self, settings: Training | None = None) -> None:
        """Register everyone, make the follows, then publish and repost up to the cut."""
        corpus = (post.text for post in self._community.posts)
        await training.configure(self._profile, self._admin, settings or Training(), corpus)

        async def register(user: str) -> None:
            await self.clients[user].register(invite(self._profile, self._admin, Job.FEED))

        await self._each("Registering", self.clients, register)
        reposts = self._reposts
        follows = {(edge.follower, edge.followee) for edge in self._community.follows}
        implied = {(user, post.author) for user, post in reposts} - follows
        self._note("follows added because a repost implies them", len(implied))
        await self._follow(sorted(follows | implied))

        early = [post for post in self._community.posts if post.time < self._cut]
        async for due in self._rounds("before the cut", early, reposts):

            async def repost(user: str, due: dict[str, list[Post]] = due) -> None:
                await self.clients[user].sync()
                await self.clients[user].repost(*(self.ids[post.id] for post in due[user]))

            await self._each(None, due, repost)

    async def contribute(self) -> int:
        """Opt in everyone who has reposted. Returns how many accounts had something to give."""
        users = dict.fromkeys(user for user, _ in self._reposts)
        groups = await self._each("Contributing", users, lambda u: self.clients[u].contribute())
        return sum(map(bool, groups))

    async def train(self, settings: Training | None = None) -> Trained:
        return await training.train(self._profile, self._admin, settings, self._progress)

    async def learn(self) -> None:
        """Give each held-out user the model, and fix their taste before any later post exists."""

        async def fix(user: str) -> None:
            await self.clients[user].refresh()
            self._scorers[user] = await self.clients[user].scorer()

        users = dict.fromkeys(row.user for row in self._community.heldout)
        await self._each("Fetching models", [u for u in users if u not in self._scorers], fix)

    async def after_cut(self) -> None:
        """Publish the rest. Each held-out post is read from its user's own timeline."""
        await self.learn()
        asked = [(row.user, self._posts[row.post]) for row in self._community.heldout]
        late = [post for post in self._community.posts if post.time >= self._cut]
        async for due in self._rounds("after the cut", late, asked):

            async def read(user: str, due: dict[str, list[Post]] = due) -> None:
                await self.clients[user].sync()
                page = await self.clients[user].read(*(self.ids[post.id] for post in due[user]))
                self._delivered.update({(user, post.id): post for post in page.posts})

            await self._each(None, due, read)
        missing = sum((user, self.ids.get(post.id)) not in self._delivered for user, post in asked)
        self._note(
            "held-out posts not in their user's timeline, scored on text and author", missing
        )

    async def scores(self, *, refine: bool = True) -> list[float]:
        """One for each held-out row, in order."""
        rows = _grouped((row.user, row.post) for row in self._community.heldout)

        async def score(user: str) -> Iterable[float]:
            posts = [self._as_read(user, self._posts[post]) for post in rows[user]]
            return self._scorers[user].scores(posts, refine=refine)

        scored = await self._each("Ranking", rows, score)
        remaining = {user: iter(scores) for user, scores in zip(rows, scored, strict=True)}
        return [next(remaining[row.user]) for row in self._community.heldout]

    def _as_read(self, user: str, post: Post) -> Delivered | OutsidePost:
        delivered = self._delivered.get((user, self.ids.get(post.id, "")))
        return delivered or SeenPost(post.id, post.author, post.time, post.text, False, False)

    def _early_reposts(self) -> list[tuple[str, Post]]:
        given = [(row, self._posts[row.post]) for row in self._community.reposts]
        early = [(row.user, post) for row, post in given if max(row.time, post.time) < self._cut]
        usable = [(user, post) for user, post in early if user != post.author]
        self._note("reposts left out for coming after the cut", len(given) - len(early))
        self._note("reposts of a user's own post left out", len(early) - len(usable))
        return usable

    async def _follow(self, edges: Sequence[tuple[str, str]]) -> None:
        followees, followers = _grouped(edges), _grouped((b, a) for a, b in edges)
        await self._each("Following", followees, lambda u: self.clients[u].follow(*followees[u]))
        await self._each("Approving", followers, lambda u: self.clients[u].approve(*followers[u]))

    async def _rounds(
        self, period: str, posts: Sequence[Post], wanted: Iterable[tuple[str, Post]]
    ) -> AsyncIterator[dict[str, list[Post]]]:
        """Publish a round at a time, and after each yield the wanted posts that it had, by user."""
        readers = _grouped((post.id, user) for user, post in wanted)
        self._note("empty posts left out", sum(not post.text.strip() for post in posts))
        posts = [post for post in posts if post.text.strip()]
        for start, end in pairwise([*range(0, len(posts), self._round_size), len(posts)]):
            self._progress(f"Replaying {period}", start, len(posts))
            written = _grouped((post.author, post) for post in posts[start:end])

            async def publish(user: str, written: dict[str, list[Post]] = written) -> None:
                drafts = [Draft(post.text, post.time) for post in written[user]]
                ids = await self.clients[user].post_many(drafts)
                self.ids.update(zip((post.id for post in written[user]), ids, strict=True))

            await self._each(None, written, publish)
            yield _grouped((u, post) for post in posts[start:end] for u in readers.get(post.id, ()))
        self._progress(f"Replaying {period}", len(posts), len(posts))

    async def _each(
        self, stage: str | None, users: Collection[str], work: Callable[[str], Awaitable[T]]
    ) -> list[T]:
        """Run for several users at once, so that clients and servers both stay busy."""
        waiting, results = iter(users), dict[str, T]()

        async def worker() -> None:
            for user in waiting:
                results[user] = await work(user)
                if stage:
                    self._progress(stage, len(results), len(users))
                await asyncio.sleep(0)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_AT_ONCE):
                    group.create_task(worker())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [results[user] for user in users]

    def _note(self, what: str, count: int) -> None:
        if count:
            self.notes[what] += count


def _grouped(pairs: Iterable[tuple[str, T]]) -> dict[str, list[T]]:
    groups: defaultdict[str, list[T]] = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)
