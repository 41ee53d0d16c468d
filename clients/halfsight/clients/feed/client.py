"""One account's view of the private feed."""

from collections.abc import AsyncGenerator, Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from halfsight.clients.connection import Client, Connection
from halfsight.clients.feed.author import Author
from halfsight.clients.feed.device import Device
from halfsight.clients.feed.inbox import Inbox, resolve
from halfsight.clients.feed.learner import Learner, Scorer
from halfsight.clients.feed.network import Network, in_batches, spelled
from halfsight.clients.feed.pins import Pins
from halfsight.clients.feed.reader import Reader, check_limit
from halfsight.clients.feed.recommender import Recommender
from halfsight.clients.feed.removals import Removals
from halfsight.clients.feed.training import protocol_module
from halfsight.clients.feed.values import Contact, Draft, OutsidePost, Page, Post, Refusal
from halfsight.clients.feed.visits import FIRST_PAGE, Visits
from halfsight.crypto.posts import sign_repost
from halfsight.errors import HalfsightError, NotFoundError
from halfsight.wire.profile import Job
from halfsight.wire.v1 import network_pb2 as pb


class FeedClient(Client):
    """Posts, follows and timelines, with all decryption and ranking done on this device.

        async with FeedClient.connect(profile, account, state="ana") as feed:
            await feed.post("Hello")
            for post in (await feed.ranked()).posts:
                print(post.author, post.text)

    `state` is the folder for pinned keys and history. Without it they live in memory, and end
    with the client. A post's id may be cut short, as long as it names only one.
    """

    job = Job.FEED

    def __init__(self, connection: Connection, state: str | Path | None = None) -> None:
        super().__init__(connection)
        self._device = Device(state, f"{self.account.name} in {self.profile.deployment}")
        self._network = Network(connection)
        self._stub = self._network.stub
        self._pins = Pins(self._device, self.account.keys, self.profile.deployment)
        self._inbox = Inbox(self._device, self._pins, self.account.keys)
        self._author = Author(self._network, self._device, self._pins)
        self._removals = Removals(self._network, self._device)
        self._reader = Reader(self._network, self._device, self._inbox, self._removals)

    async def close(self) -> None:
        self._device.close()

    async def delete_account(self) -> None:
        """Remove the account, its posts and its contribution, from the servers and this device."""
        await super().delete_account()
        self._device.erase()

    # Follows

    async def follow(self, *names: str) -> list[Contact]:
        """Ask to follow these accounts, and pin their keys."""
        ties: list[pb.Tie] = []
        for batch in in_batches(spelled(names)):
            asked = pb.Ties(ties=[pb.Tie(name=name, mark=self._pins.mark(name)) for name in batch])
            await self._network.call(self._stub.Follow, "follow", asked)
            ties += await self._network.following(batch)
        return self._pins.followees(ties)

    async def unfollow(self, *names: str) -> None:
        """Stop following, or take back a request."""
        for batch in in_batches(spelled(names)):
            await self._network.call(self._stub.Unfollow, "unfollow", pb.Names(names=batch))

    async def following(self) -> list[Contact]:
        return self._pins.followees(await self._network.following())

    async def followers(self) -> list[Contact]:
        return self._pins.contacts((await self._network.audience(followers=True)).ties)

    async def requests(self) -> list[Contact]:
        """The accounts that are waiting for approval."""
        return self._pins.contacts((await self._network.audience(requests=True)).ties)

    async def approve(self, *names: str) -> None:
        """Let these accounts read every post of the current epoch, and all later ones."""
        for batch in in_batches(spelled(names)):
            await self._author.approve(batch)

    async def reject(self, *names: str) -> None:
        for batch in in_batches(spelled(names)):
            await self._network.call(self._stub.Reject, "reject", pb.Names(names=batch))

    async def remove_follower(self, *names: str) -> None:
        """Start a new epoch without these followers, so that they cannot decrypt later posts."""
        await self._author.remove(set(spelled(names)))

    async def contact(self, name: str) -> Contact:
        """An account's fingerprint, pinned now if this is the first contact."""
        (wanted,) = spelled([name])
        keys = (await self.lookup(wanted)).keys.to_bytes()
        return self._pins.contacts([pb.Tie(name=wanted, keys=keys, approved=True)])[0]

    async def verify(self, name: str, fingerprint: str) -> Contact:
        """Confirm a fingerprint that its owner gave you. Only this accepts a changed key."""
        name = (await self.contact(name)).name
        self._pins.verify(name, fingerprint)
        return self._pins.contact(name)

    # Posts

    async def post(self, text: str) -> str:
        """Publish to the approved followers, and return the post's id."""
        return (await self.post_many([text]))[0]

    async def post_many(self, drafts: Iterable[Draft | str]) -> list[str]:
        given = [Draft(draft) if isinstance(draft, str) else draft for draft in drafts]
        return [post.hex() for post in await self._author.publish(given, self._recommender)]

    async def posts(self, limit: int = 20) -> list[Post]:
        """What this account has published from this device, newest first."""
        with self._device.read() as db:
            query = "SELECT id, time_ms, text FROM written ORDER BY rowid DESC LIMIT ?"
            rows = db.execute(query, (limit,))
            return [Post(id.hex(), self.account.name, ms / 1000, text) for id, ms, text in rows]

    async def delete_post(self, *ids: str) -> None:
        """Remove posts, and all reposts of them. Followers' devices drop them when they sync."""
        await self._removals.remove("written", ids)

    async def repost(self, *ids: str) -> None:
        """Show delivered posts to those followers who may already read their authors."""
        for batch in in_batches(resolve(self._device, "received", ids)):
            authors = {delivery.id: delivery.author for delivery in self._inbox.deliveries(batch)}
            reposts = pb.Reposts()
            for post in batch:
                if post not in authors:
                    raise NotFoundError(
                        f"no post that this account has received has the id {post.hex()}"
                    )
                signature = sign_repost(self.account.keys, authors[post], post)
                reposts.pointers.add(id=post, signature=signature)
            await self._network.call(self._stub.Repost, "repost", reposts)
            with self._device.write() as db:
                db.executemany("INSERT OR IGNORE INTO reposted VALUES (?)", zip(batch))
                db.executemany("DELETE FROM removed WHERE id = ?", zip(batch))

    async def undo_repost(self, *ids: str) -> None:
        await self._removals.remove("reposted", ids)

    # Timelines

    async def sync(self) -> int:
        """Fetch new posts without opening them. Returns the position reached, for `live`."""
        return await self._reader.sync()

    async def read(self, *ids: str) -> Page:
        """Open those of these posts that are on the device. The SP is not asked."""
        posts, refused = self._inbox.read(resolve(self._device, "received", ids))
        return Page(posts, None, refused)

    async def timeline(self, limit: int = 20, cursor: str | None = None) -> Page:
        """A page of posts and reposts, newest first."""
        page = await self._reader.page(limit, cursor)
        if cursor is None and self._learner.contributing:
            await self.sync()
            return replace(page, notices=await self._try_refresh())
        return page

    async def ranked(
        self,
        limit: int = 20,
        cursor: str | None = None,
        *,
        again: bool = False,
        why: bool = False,
        refine: bool = True,
    ) -> Page:
        """A page of the posts since the last visit, best first.

        A call with no cursor is a new visit, unless `again` asks for the last one's first page.
        """
        check_limit(limit)
        visits = Visits(self._device, self._inbox, self._learner)
        if cursor or again:
            return visits.resume(limit, cursor or FIRST_PAGE, why=why, refine=refine)
        await self.sync()
        notices = await self._try_refresh()
        page = visits.start(limit, why=why, refine=refine)
        return replace(page, notices=notices + page.notices)

    def live(
        self,
        after: int | None = None,
        *,
        on_refusal: Callable[[Refusal], None] = lambda refusal: None,
        patience_s: float = 60,
    ) -> AsyncGenerator[Post, None]:
        """Posts as they come, each once, from now or from after a position.

        It reconnects by itself, and raises once the SP has been away for `patience_s`.
        """
        return self._reader.live(after, on_refusal, patience_s)

    # The recommender

    async def contribute(self) -> int:
        """Opt in to training, and return how many reposts were used.

        From now on, reading a timeline keeps the contribution up to date.
        """
        await self.sync()
        return await self._learner.contribute()

    async def withdraw(self) -> None:
        """Opt out, and remove the contribution from both servers. Ranking still works."""
        await self._learner.withdraw()

    async def contributing(self) -> bool:
        return self._learner.contributing

    async def refresh(self) -> None:
        """Fetch a new model, and replace a stale contribution. `ranked` and `rank` call this."""
        await self._learner.refresh(self._anything_lost)

    async def scorer(self) -> Scorer:
        """The account's taste as the device knows it now, to score any posts with."""
        return self._learner.scorer()

    async def observe(self, posts: Iterable[OutsidePost]) -> None:
        """Learn from posts of another network, and from which the user reposted or liked there."""
        self._learner.observe(posts)

    async def rank(
        self, posts: Iterable[OutsidePost], *, why: bool = False, refine: bool = True
    ) -> Page:
        """Rank posts of another network. Nothing of them leaves the device."""
        notices = await self._try_refresh()
        return Page(self._learner.scorer().rank(posts, why=why, refine=refine), None, [], notices)

    @cached_property
    def _recommender(self) -> Recommender:
        name = f"{str(self.profile.protocol).title()}Recommender"
        kind: type[Recommender] = getattr(protocol_module(self.profile), name)
        return kind(self.connection, self._device)

    @cached_property
    def _learner(self) -> Learner:
        return Learner(self._device, self._inbox, self._reader, self._recommender)

    async def _try_refresh(self) -> list[str]:
        """The recommender's troubles must not keep anyone from reading."""
        try:
            await self.refresh()
        except HalfsightError as error:
            return [f"the recommender was not refreshed: {error}"]
        return []

    async def _anything_lost(self) -> bool:
        return bool((await self.status()).lost)
