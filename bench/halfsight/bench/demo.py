"""A short tour of both jobs on a generated community, through all five servers."""

from collections import defaultdict
from dataclasses import dataclass
from time import perf_counter

from halfsight.bench import generate, holdings
from halfsight.bench.knn_bench import plain_labels
from halfsight.bench.knn_evaluate import Task, enrolled
from halfsight.bench.live_replay import LiveReplay
from halfsight.clients.account import Account
from halfsight.clients.feed import Post
from halfsight.clients.feed.recommender import Training
from halfsight.clients.files.community import Community
from halfsight.clients.progress import Progress, silent
from halfsight.deploy.local import Deployment, local_deployment
from halfsight.wire.profile import Job, Role

READER = "user001"
NEWCOMER_LIKES = ["comet", "endgame", "gambit", "pawn"]
K = 5
SHOWN = 5

_USERS = 40
_TRAINING = Training(rows=4096)  # the smallest table; this community has 90 words
_TOPIC_OF = {word: topic for topic, words in generate.TOPICS.items() for word in words.split()}
_SEARCHED = [word for word in _TOPIC_OF if len(word) >= 6]  # shorter ones turn up by chance


@dataclass(frozen=True)
class Feed:
    """The reader's new posts in both orders, and what the feed's servers have of them."""

    newest: list[Post]
    ranked: list[Post]
    train_s: float
    sealed: bytes
    """The best post, as the SP stores it."""
    bundle: dict[Role, bytes]


@dataclass(frozen=True)
class Classification:
    label: str
    plain_label: str
    seconds: float
    shares: list[holdings.Reading]
    """The reader's row: Alice's, Bob's, and both together."""


@dataclass(frozen=True)
class Tour:
    community: Community
    feed: Feed
    knn: Classification
    dealer_files: list[str]
    searched: list[str]
    found: set[str]
    """Those of the searched words of posts that the SP, the WS or the dealer has on disk."""


def topic_of(text: str) -> str | None:
    return next((_TOPIC_OF[word] for word in text.split() if word in _TOPIC_OF), None)


def favourite(user: str) -> str:
    return list(generate.TOPICS)[generate.favourite_topic(user)]


async def tour(progress: Progress = silent) -> Tour:
    community = generate.community(_USERS, reposts=8, words=7, vocabulary=10)
    progress("Starting five servers", 0, 1)
    async with local_deployment() as deployment:
        progress("Starting five servers", 1, 1)
        feed = await _feed(deployment, community, progress)
        knn = await _classify(deployment, community)
        roles = (*Job.FEED.pair, Role.DEALER)
        found = {w for role in roles for w in holdings.words_found(deployment, role, _SEARCHED)}
        return Tour(community, feed, knn, holdings.files(deployment, Role.DEALER), _SEARCHED, found)


async def _feed(deployment: Deployment, community: Community, progress: Progress) -> Feed:
    async with LiveReplay.open(deployment, community, progress) as replay:
        reader = replay.clients[READER]
        await replay.before_cut(_TRAINING)
        await replay.contribute()
        start = perf_counter()
        await replay.train(_TRAINING)
        train_s = perf_counter() - start
        await reader.ranked()  # the last visit: the next ranks only posts that training never saw
        await replay.after_cut()
        ranked = (await reader.ranked(limit=len(community.posts))).posts
        newest = sorted(ranked, key=lambda post: post.time, reverse=True)
        account = (await reader.status()).id
    bundle = {role: holdings.bundle_half(deployment, role, account) for role in Job.FEED.pair}
    return Feed(newest, ranked, train_s, holdings.sealed_post(deployment, ranked[0].id), bundle)


async def _classify(deployment: Deployment, community: Community) -> Classification:
    """Each user likes the topical words of what they reposted, and is labelled with their hobby."""
    texts = {post.id: post.text for post in community.posts}
    likes: defaultdict[str, list[str]] = defaultdict(list)
    for repost in community.reposts:
        likes[repost.user] += [word for word in texts[repost.post].split() if word in _TOPIC_OF]
    labels = {user: favourite(user) for user in community.users}
    task = Task.of(likes, labels, {"newcomer": NEWCOMER_LIKES})
    admin = Account.admin(deployment.admin_key(Job.KNN))
    async with enrolled(task, deployment.profile, admin, keep=True) as run:
        start = perf_counter()
        label = await run.knn.classify(run.dataset, NEWCOMER_LIKES, k=K)
        seconds = perf_counter() - start
    shares = holdings.profile_shares(deployment, run.dataset, list(labels).index(READER))
    return Classification(label, plain_labels(task, K)["newcomer"], seconds, shares)
