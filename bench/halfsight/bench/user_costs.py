"""What each step of the feed costs one user, through the public client: pTwitterRec's Table 2."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from itertools import cycle, islice
from time import perf_counter, process_time

from halfsight.clients.account import Account
from halfsight.clients.admin import invite
from halfsight.clients.feed import FeedClient, training
from halfsight.clients.feed.recommender import Training
from halfsight.clients.progress import Progress, silent
from halfsight.deploy.local import Deployment
from halfsight.feed.history import MAX_GROUPS, PASSED
from halfsight.wire.profile import FeedProtocol, Job, Role

POSTS = 1000
_SINGLY = 100  # posts published one to a call
_STAGE = "A user's costs"


@dataclass
class Cost:
    """Bytes are those of the messages that the client sent and got, without TLS and HTTP/2."""

    cpu_s: float = 0
    wall_s: float = 0
    sent: float = 0
    received: float = 0

    @property
    def bytes(self) -> float:
        return self.sent + self.received

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost(*(max(a - b, 0) for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __truediv__(self, count: int) -> "Cost":
        return Cost(*(figure / count for figure in astuple(self)))


@dataclass(frozen=True)
class UserCosts:
    """Each is for one post, but for `fetch`, which is for one model."""

    index: Cost
    submit: Cost
    publish: Cost
    receive: Cost
    rank: Cost
    fetch: Cost


async def measure(
    deployment: Deployment, texts: Sequence[str], posts: int = POSTS, progress: Progress = silent
) -> UserCosts:
    """Add a writer of these texts and a reader to a deployment that has a model and no other use.

    `posts` are received and ranked. As many reposts are submitted as they allow, up to the limit.
    """
    profile, admin = deployment.profile, Account.admin(deployment.admin_key(Job.FEED))
    source = cycle(texts[:: max(len(texts) // (2 * posts), 1)])
    groups = min(MAX_GROUPS, posts // (1 + PASSED) // 8 * 8)  # a multiple of 8 needs no padding
    costs: dict[str, Cost] = {}

    @contextmanager
    def metered(step: str, count: int = 1) -> Iterator[None]:
        progress(_STAGE, len(costs), 7)
        sent, received = _served(deployment)
        cpu, wall = process_time(), perf_counter()
        yield
        spent = process_time() - cpu, perf_counter() - wall
        costs[step] = (Cost(*spent, *_served(deployment)) - Cost(0, 0, sent, received)) / count

    async with FeedClient.connect(profile, admin) as channel:
        names = [f"{part}_{secrets.token_hex(4)}" for part in ("writer", "reader")]
        writer, reader = (
            channel.as_account(Account.generate(name), state=deployment.root / name)
            for name in names
        )
        try:
            for client in writer, reader:
                await client.register(invite(profile, admin, Job.FEED))
            await reader.follow(writer.account.name)
            await writer.approve(reader.account.name)
            with metered("fetch"):
                await reader.refresh()

            earlier = await writer.post_many(islice(source, posts))
            await reader.ranked()
            await reader.repost(*earlier[:: posts // groups][:groups])
            later = list(islice(source, posts))
            singly = min(_SINGLY, posts)
            await writer.post_many(later[singly:])
            with metered("publish", singly):
                for text in later[:singly]:
                    await writer.post(text)
            with metered("receive", posts):
                await reader.sync()
            with metered("rank", posts):
                await reader.ranked()

            if indexes := profile.feed.protocol is FeedProtocol.SPLIT:
                await training.configure(profile, admin, Training(), corpus=())
            for step in "first", "submit":
                with metered(step, groups * (1 + PASSED)):
                    await reader.contribute()
        finally:
            for client in writer, reader:
                await client.close()
    progress(_STAGE, 7, 7)
    first = costs.pop("first")
    return UserCosts(first - costs["submit"] if indexes else Cost(), **costs)


def _served(deployment: Deployment) -> list[float]:
    """The bytes that users have sent the SP so far, and those that they got."""
    name = "halfsight_call_bytes_total"
    return [deployment.metric(Role.SP, name, direction=way) for way in ("received", "sent")]
