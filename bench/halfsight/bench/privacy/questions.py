"""What each server is asked to recover from a run, and what it is given to work with."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import chain
from typing import NamedTuple

import numpy as np

from halfsight.bench.privacy.data import Town, favourite_topics, marks
from halfsight.bench.privacy.decoding import Symbols
from halfsight.bench.privacy.learning import learn
from halfsight.bench.privacy.matching import match
from halfsight.bench.privacy.runs import FeedRun, KnnRun
from halfsight.bench.privacy.scoring import Gain
from halfsight.bench.privacy.views import Channel, channels
from halfsight.feed.blind.layout import GROUP
from halfsight.feed.split.samples import posts_of
from halfsight.wire.profile import Role

_KNOWN_AND_ASKED_POSTS = 600
_SYMBOLS = 4096


class Question(StrEnum):
    WORDS = "words, by co-occurrence"
    KNOWN_POSTS = "words, from known posts"
    TOPIC = "favourite topic"
    ENROLLED = "an enrolled profile's likes"
    ASKED = "a query's likes"


class Answer(NamedTuple):
    question: Question
    server: Role
    gain: Gain


def of_feed(run: FeedRun, town: Town, random: np.random.Generator) -> Iterator[Answer]:
    """The SP's row has the network's graph and reposts. The others have no more than sizes."""
    posts = [post for groups in run.histories for post in posts_of(groups)]
    owners = np.repeat(np.arange(len(run.users)), [GROUP * len(each) for each in run.histories])
    reposted = [np.flatnonzero(owners == owner)[::GROUP] for owner in range(len(run.users))]
    topics, network = favourite_topics(run.histories), _network(run.users, town)
    distinct = list({post.words: at for at, post in enumerate(posts)}.values())
    some = random.permutation(distinct)[:_KNOWN_AND_ASKED_POSTS]
    words = marks([posts[at].words for at in some])

    for role, decoded in run.decoded.items():
        symbols = decoded.symbols or [Symbols()] * len(posts)
        texts = [post.words for post in posts]
        yield Answer(Question.WORDS, role, match(texts, owners, symbols, town.reference, random))

        of_posts: list[Channel] = [marks([symbols[at] for at in some], _SYMBOLS)]
        bags = [[symbol for at in own for symbol in symbols[at]] for own in reposted]
        of_people: list[Channel] = [marks(bags, _SYMBOLS)]
        if decoded.numbers:
            numbers = np.array(decoded.numbers)
            of_posts.append(numbers[some])
            of_people.append(np.array([numbers[own].mean(0) for own in reposted]))
        row = []
        if role is Role.SP:
            row.append(marks([[posts[at].publisher] for at in some]))
            of_posts.append(_bits([run.sealed[posts[at].publisher, texts[at]] for at in some]))
        yield Answer(Question.KNOWN_POSTS, role, learn(words, row, of_posts, random))

        view = chain(of_people, channels(role, run.seen.views[role], run.seen.size))
        row = network if role is Role.SP else []
        yield Answer(Question.TOPIC, role, learn(topics, row, view, random))


def of_knn(run: KnnRun, random: np.random.Generator) -> Iterator[Answer]:
    """No server's row has anything of one profile, so it can only guess the popular items."""
    for question, cohorts in (Question.ENROLLED, run.enrolments), (Question.ASKED, run.queries):
        for role, views in cohorts.views.items():
            likes = marks([list(row.likes) for row in run.rows[: len(views) * cohorts.size]])
            view = channels(role, views, cohorts.size)
            yield Answer(question, role, learn(likes, [], view, random))


def _network(users: Sequence[str], town: Town) -> list[Channel]:
    """Which posts each person reposts, whose those are, and whom the person follows."""
    authors = {post.id: post.author for post in town.community.posts}
    facts: list[defaultdict[str, list[str]]] = [defaultdict(list) for _ in range(3)]
    for row in town.community.reposts:
        facts[0][row.user].append(row.post)
        facts[1][row.user].append(authors[row.post])
    for edge in town.community.follows:
        facts[2][edge.follower].append(edge.followee)
    return [marks([fact[user] for user in users], None) for fact in facts]


def _bits(sealed: Sequence[bytes]) -> Channel:
    length = min(map(len, sealed))
    return np.unpackbits([np.frombuffer(each, np.uint8, length) for each in sealed], axis=1)
