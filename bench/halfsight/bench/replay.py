"""Replay a community in the clear: what each reader's device would hold, with no servers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from halfsight.clients.files.community import Community, HeldOut, Post
from halfsight.feed.features import social_features
from halfsight.feed.history import PASSED, History, draw, wanted
from halfsight.feed.metrics import mean_average_precision
from halfsight.feed.posts import Delivered
from halfsight.feed.tokens import mentions


@dataclass(frozen=True)
class Reader:
    """One user's history before the cut, and their held-out posts with the right answers."""

    history: History
    heldout: list[Delivered]
    reposted: list[bool]


def replay(community: Community, seed: int = 0) -> dict[str, Reader]:
    """Every user who reposted before the cut or has held-out rows."""
    network = _Network(community)
    posts = {post.id: post for post in community.posts}
    asked = defaultdict(list)
    for row in community.heldout:
        asked[row.user].append(row)
    readers = {}
    for user in sorted(network.reposted.keys() | asked.keys()):
        received = [post.id for post in network.received(user)]
        draws = draw(received, network.reposted.get(user, []), f"{seed} {user}".encode())
        sampled = {post: network.deliver(posts[post], user) for post in wanted(draws)}
        readers[user] = Reader(
            History(draws, sampled, [post.text for post in network.written[user]]),
            [network.deliver(posts[row.post], user) for row in asked[user]],
            [bool(row.reposted) for row in asked[user]],
        )
    return readers


def quality(readers: Mapping[str, Reader], score: Callable[[str, Reader], ArrayLike]) -> float:
    """The MAP of a function that scores one reader's held-out posts."""
    asked = {user: reader for user, reader in readers.items() if reader.heldout}
    return mean_average_precision(
        [user for user, reader in asked.items() for _ in reader.heldout],
        [mark for reader in asked.values() for mark in reader.reposted],
        np.concatenate([np.asarray(score(user, reader)) for user, reader in asked.items()]),
    )


def heldout_quality(community: Community, scores: ArrayLike) -> float:
    """The MAP of one score for each of the community's held-out rows."""
    rows = community.heldout
    return mean_average_precision(
        [row.user for row in rows], [bool(row.reposted) for row in rows], scores
    )


def earlier(community: Community, share: float = 0.7, seed: int = 0) -> Community:
    """The training period alone, cut again after this share of its posts: a set to tune on.

    As in a feed folder, the follows are those that a repost or mention shows before the new cut.
    A follow that only a later repost shows would give that repost away.
    """
    end = community.cut
    posts = [post for post in community.posts if post.time < end]
    cut = posts[int(share * len(posts))].time
    by_id = {post.id: post for post in posts}
    reposts = [repost for repost in community.reposts if repost.post in by_id]
    before = [repost for repost in reposts if repost.time < cut]
    shown = {(repost.user, by_id[repost.post].author.lower()) for repost in before}
    shown |= {(p.author, name.lower()) for p in posts if p.time < cut for name in mentions(p.text)}
    follows = [
        edge for edge in community.follows if (edge.follower, edge.followee.lower()) in shown
    ]

    network = _Network(Community(posts, follows, reposts, []))
    random = np.random.default_rng(seed)
    heldout = []
    for user in sorted({repost.user for repost in before}):
        reposted = set(network.reposted[user])
        later = [post.id for post in network.received(user) if post.time >= cut]
        liked = [post for post in later if post in reposted]
        passed = [later[i] for i in random.permutation(len(later)) if later[i] not in reposted]
        heldout += [HeldOut(user, post, True) for post in liked]
        heldout += [HeldOut(user, post, False) for post in passed[: PASSED * len(liked)]]
    return Community(posts, follows, before, heldout)


class _Network:
    """What the SP knows at the cut."""

    def __init__(self, community: Community) -> None:
        cut = community.cut
        accounts = {user.lower(): user for user in community.users}
        self.written: defaultdict[str, list[Post]] = defaultdict(list)
        self._mentions: Counter[tuple[str, str]] = Counter()
        self._mentioned: Counter[str] = Counter()
        for post in community.posts:
            if post.time < cut:
                self.written[post.author].append(post)
                for name in {name.lower() for name in mentions(post.text)} & accounts.keys():
                    self._mentions[post.author, accounts[name]] += 1
                    self._mentioned[accounts[name]] += 1
        self._followees = defaultdict(set)
        for edge in community.follows:
            self._followees[edge.follower].add(edge.followee)
        self._followers = Counter(edge.followee for edge in community.follows)
        self.reposted: dict[str, list[str]] = {}
        self._reposters = defaultdict(set)
        for repost in community.reposts:
            if repost.time < cut:
                self.reposted.setdefault(repost.user, []).append(repost.post)
                self._reposters[repost.post].add(repost.user)

    def received(self, user: str) -> list[Post]:
        posts = (post for name in sorted(self._followees[user]) for post in self.written[name])
        return sorted(posts, key=lambda post: post.time)

    def deliver(self, post: Post, user: str) -> Delivered:
        mine, theirs = self._followees[user], self._followees[post.author]
        social = social_features(
            shared_followees=len(mine & theirs),
            reader_followees=len(mine),
            publisher_followees=len(theirs),
            publisher_followers=self._followers[post.author],
            mentions_by_reader=self._mentions[user, post.author],
            friends=post.author in mine and user in theirs,
            reposts_by_others=len(self._reposters[post.id] - {user}),
            publisher_mentions=self._mentioned[post.author],
            publisher_posts=len(self.written[post.author]),
        )
        return Delivered(post.author, post.text, social)
