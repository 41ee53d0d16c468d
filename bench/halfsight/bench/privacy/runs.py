"""The recorded runs: real clients and real servers, in a throwaway deployment."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from halfsight.bench.knn_evaluate import Task, enrolled
from halfsight.bench.live_replay import LiveReplay
from halfsight.bench.privacy import decoding, unmasked
from halfsight.bench.privacy.data import Town, Words, cohorts, require_people, words_of
from halfsight.bench.privacy.views import Recorder, View, messages
from halfsight.clients.account import Account
from halfsight.clients.feed.recommender import Training
from halfsight.clients.knn import Row
from halfsight.clients.progress import Progress
from halfsight.deploy.local import local_deployment
from halfsight.errors import InvalidInputError
from halfsight.feed.blind.settings import STEP_USERS
from halfsight.feed.history import Group
from halfsight.knn.table import BLOCK_ROWS
from halfsight.wire.profile import FeedProtocol, Job, Role
from halfsight.wire.v1.network_pb2 import Publication

BLIND_EPOCHS = 2
"""The last epoch sends other messages than the rest, so two have every kind."""
K = 16


@dataclass(frozen=True, repr=False)
class Cohorts:
    """Each server's view of each cohort."""

    views: dict[Role, list[View]]
    size: int


@dataclass(frozen=True, repr=False)
class FeedRun:
    users: list[str]
    histories: list[list[Group]]
    seen: Cohorts
    decoded: dict[Role, decoding.Decoded]
    sealed: dict[tuple[str, Words], bytes]
    """Each post as the SP received it, by author and words."""


@dataclass(frozen=True, repr=False)
class KnnRun:
    rows: Sequence[Row]
    enrolments: Cohorts
    queries: Cohorts
    """The first rows again, each sent alone as a query."""


async def feed(town: Town, protocol: FeedProtocol, masked: bool, progress: Progress) -> FeedRun:
    """Replay the network. Then each cohort contributes, is trained on, and withdraws."""
    blind = protocol is FeedProtocol.BLIND
    async with (
        _servers(Job.FEED, masked, protocol=protocol) as deployment,
        LiveReplay.open(deployment, town.community, progress) as replay,
    ):
        recorder, groups = Recorder(deployment), {}
        recorder.mark()
        await replay.before_cut()
        for user in dict.fromkeys(row.user for row in town.community.reposts):
            await replay.clients[user].sync()
            groups[user] = (await replay.clients[user].scorer()).history.groups
        users = sorted(user for user in groups if groups[user])
        Random(0).shuffle(users)  # Servers see the order, so it must say nothing about taste.
        require_people(len(users), "accounts with posts both reposted and passed over")
        parts = cohorts(len(users), STEP_USERS if blind else len(users))
        users = users[: parts[-1].stop]
        histories = [groups[user] for user in users]
        recorder.mark()
        with _client(masked):
            for part in parts:
                for done, user in enumerate(users[part], part.start + 1):
                    await replay.clients[user].contribute()
                    progress("Contributing", done, len(users))
                with suppress(InvalidInputError):  # A rejected model leaves a view all the same.
                    await replay.train(Training(epochs=BLIND_EPOCHS if blind else None))
                for user in users[part]:
                    await replay.clients[user].withdraw()
                recorder.mark()
            views = recorder.views()
            network = {role: each.pop(0) for role, each in views.items()}
            decoded = decoding.blind(views, histories) if blind else decoding.split(views)

    published = map(Publication.FromString, messages(network[Role.SP], "Publish part"))
    by_id = {post.id.hex(): post.sealed for each in published for post in each.posts}
    posts = (post for post in town.community.posts if post.id in replay.ids)
    sealed = {(post.author, words_of(post.text)): by_id[replay.ids[post.id]] for post in posts}
    return FeedRun(users, histories, Cohorts(views, parts[0].stop), decoded, sealed)


async def knn(task: Task, masked: bool, progress: Progress) -> KnnRun:
    """Enrol each cohort in a data set of its own, then send queries to the last."""
    parts = cohorts(len(task.rows), BLOCK_ROWS)
    # Work in quiet moments would make the order of messages depend on the clock.
    servers = _servers(Job.KNN, masked, overrides={Role.ALICE: {"knn": {"work_ahead": False}}})
    async with servers as deployment:
        admin = Account.admin(deployment.admin_key(Job.KNN))
        enrolments, queries = Recorder(deployment), Recorder(deployment)
        with _client(masked):
            enrolments.mark()
            for part in parts:
                cohort = replace(task, rows=task.rows[part])
                async with enrolled(cohort, deployment.profile, admin, keep=True) as run:
                    await run.knn.classify(run.dataset, (), k=K)  # Now its block is masked.
                    enrolments.mark()
                    if part is parts[-1]:
                        queries.mark()
                        for done, row in enumerate(task.rows[parts[0]], 1):
                            await run.knn.classify(run.dataset, row.likes, k=K)
                            queries.mark()
                            progress("Classifying", done, parts[0].stop)
        return KnnRun(
            task.rows[: parts[-1].stop],
            Cohorts(enrolments.views(), parts[0].stop),
            Cohorts(queries.views(), 1),
        )


def _servers(job: Job, masked: bool, **options: Any) -> local_deployment:
    return local_deployment([job], record=True, mains={} if masked else unmasked.MAINS, **options)


def _client(masked: bool) -> AbstractContextManager[Any]:
    return nullcontext() if masked else unmasked.masks_zeroed()
