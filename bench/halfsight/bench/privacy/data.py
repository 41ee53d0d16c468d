"""The parts of a community, or of a table of likes, that the recorded runs use."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfVectorizer

from halfsight.bench.knn_evaluate import Task
from halfsight.clients.files.community import Community
from halfsight.errors import InvalidInputError
from halfsight.feed.blind.layout import BLOCK
from halfsight.feed.history import Group
from halfsight.feed.posts import kept
from halfsight.feed.tokens import tokenise

MIN_PEOPLE = 40
TOPICS = 8

_OTHER_POSTS = 2  # a contributor, beside those that were reposted
_MAX_REFERENCE = 20_000
_MAX_COLUMNS = 600

Words = tuple[str, ...]
Marks = NDArray[np.float32]
"""A row for each person or post, with a one in the column of each thing that it has."""


@dataclass(frozen=True, repr=False)
class Town:
    """A community to replay, and other posts that stand for what anyone knows of its language."""

    community: Community
    reference: list[Words]

    @classmethod
    def of(cls, whole: Community, people: int) -> Self:
        """Keep the latest block of reposts of some people, so that all bundles have one size."""
        random, cut = Random(0), whole.cut
        early = {post.id: post for post in whole.posts if post.time < cut}
        by_user = defaultdict(list)
        for row in whole.reposts:
            if row.time < cut and row.post in early and early[row.post].author != row.user:
                by_user[row.user].append(row)
        require_people(len(by_user), "accounts that repost")
        chosen = set(random.sample(sorted(by_user), min(people, len(by_user))))
        reposts = [row for user in sorted(chosen) for row in by_user[user][-BLOCK:]]
        follows = [edge for edge in whole.follows if edge.follower in chosen]
        ids = {row.post for row in reposts}
        others = [post for post in early if post not in ids]
        ids.update(random.sample(others, min(_OTHER_POSTS * len(chosen), len(others) // 2)))
        posts = [post for post in whole.posts if post.id in ids]
        rest = [post.text for post in whole.posts if post.id not in ids]
        return cls(
            Community(posts, follows, sorted(reposts, key=lambda row: row.time), []),
            list(map(words_of, random.sample(rest, min(_MAX_REFERENCE, len(rest))))),
        )


def words_of(text: str) -> Words:
    return kept(tokenise(text).words)


def shuffled(task: Task, people: int) -> Task:
    """Some of the profiles in random order, so that a profile's place says nothing about it."""
    require_people(len(task.rows), "labelled profiles")
    return replace(task, rows=Random(0).sample(task.rows, min(people, len(task.rows))))


def require_people(count: int, what: str) -> None:
    if count < MIN_PEOPLE:
        raise InvalidInputError(
            f"the measurement needs at least {MIN_PEOPLE} {what}, and this data has {count}"
        )


def cohorts(count: int, most: int) -> list[slice]:
    """Equal parts of at most this size. The few that are left over take no part."""
    size = count // -(-count // most)
    return [slice(start, start + size) for start in range(0, count - size + 1, size)]


def marks(sets: Sequence[Iterable[object]], most: int | None = _MAX_COLUMNS) -> Marks:
    """Which of the most frequent things each set has."""
    counts = Counter(thing for each in sets for thing in each)
    columns = {thing: column for column, (thing, _) in enumerate(counts.most_common(most))}
    table = np.zeros((len(sets), len(columns)), np.float32)
    for row, each in zip(table, sets, strict=True):
        row[[columns[thing] for thing in each if thing in columns]] = 1
    return table


def favourite_topics(histories: Sequence[Sequence[Group]]) -> Marks:
    """The topic that each person reposts most, among those that factorising the texts finds."""
    posts = [group.reposted.words for groups in histories for group in groups]
    weighted = TfidfVectorizer(analyzer=list).fit_transform(posts)
    topics = NMF(min(TOPICS, *weighted.shape), max_iter=2000, random_state=0)
    starts = np.cumsum([0, *map(len, histories[:-1])])
    favourites = np.add.reduceat(topics.fit_transform(weighted), starts).argmax(1)
    return marks([[topic] for topic in favourites])
