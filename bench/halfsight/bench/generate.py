"""Generated data: nobody wrote these posts or holds these likes."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from halfsight.clients.files.community import Community, Follow, HeldOut, Post, Repost
from halfsight.errors import InvalidInputError
from halfsight.feed.history import PASSED

TOPICS = {
    "astronomy": "comet nebula orbit telescope eclipse galaxy quasar lunar meteor aurora",
    "baking": "sourdough crust oven yeast flour pastry knead rye glaze brioche",
    "cycling": "gravel peloton saddle climb sprint pedal chain descent helmet spoke",
    "gardening": "compost seedling prune mulch tomato trellis bloom soil harvest fern",
    "jazz": "saxophone bebop swing quartet trumpet improvise chord ballad groove vinyl",
    "chess": "gambit endgame bishop castle blitz pawn checkmate rook tactic stalemate",
    "sailing": "harbour mast keel regatta anchor tide jib mooring breeze hull",
    "cinema": "director matinee screenplay trailer sequel montage actor reel premiere noir",
}
_COMMON = "the a my our this that new good great today week just really about with for and of so"

# Made-up words are strings of these units. Han and Thai are written without spaces.
_UNITS = {
    "latin": ["".join(pair) for pair in product("bdfgklmnprstvz", "aeiou")],
    "cyrillic": ["".join(pair) for pair in product("бвгдзклмнпрстф", "аеиоу")],
    "arabic": ["".join(pair) for pair in product("بتجدرسعفقكلمنه", "اوي")],
    "han": [chr(0x4E00 + 7 * index) for index in range(1500)],
    "thai": ["".join(pair) for pair in product("กขคงจชดตทนบปพมยรลวสห", "ัิีึืุู")],
}
SCRIPTS = tuple(_UNITS)

_START = 1_767_225_600  # the first second of 2026
_MINUTE = 60
_FOLLOWEES = 20
_HELD_OUT = 4  # reposts a user after the cut
_ON_TOPIC = 0.5  # the share of a post's words that belong to its topic


def community(
    users: int = 60,
    reposts: int = 12,
    words: int = 12,
    script: str = "latin",
    topics: int = 8,
    publisher_taste: float = 0.0,
    seed: int = 0,
    *,
    posts: int = 20,
    vocabulary: int = 60,
) -> Community:
    """A generated community in which each user reposts mostly from one topic.

    Each user writes `posts` posts of about `words` words on any topic, and reposts `reposts` of
    their followees' before the cut. A topic has `vocabulary` words. With `publisher_taste` at 1,
    favourite publishers matter as much as the topic does.
    """
    if script not in _UNITS:
        raise InvalidInputError(f"no script is named {script!r}; choose from {', '.join(SCRIPTS)}")
    if min(users - 1, words, topics, posts, vocabulary) < 1 or reposts < 0:
        raise InvalidInputError("a community needs two users, and a post, a word and a topic each")
    random = np.random.default_rng(seed)
    names = [f"user{index:03}" for index in range(users)]
    language = _Language(random, script, topics, vocabulary)
    authors = np.concatenate([random.permutation(users) for _ in range(posts)])
    subjects = random.integers(topics, size=len(authors))
    written = [
        Post(str(index), names[author], float(_START + _MINUTE * index), language.say(topic, words))
        for index, (author, topic) in enumerate(zip(authors, subjects, strict=True))
    ]
    cut = len(written) * 7 // 10
    by_author = np.argsort(authors, kind="stable").reshape(users, posts)

    follows, shared, heldout = [], [], []
    for user, name in enumerate(names):
        followees = (user + 1 + random.choice(users - 1, min(_FOLLOWEES, users - 1), False)) % users
        follows += [Follow(name, names[followee]) for followee in followees]
        seen = by_author[followees].ravel()
        favoured = np.isin(authors[seen], followees[:3])
        appeal = 6 * ((subjects[seen] == user % topics) + publisher_taste * favoured)
        ranked = seen[np.argsort(-appeal - random.gumbel(size=len(seen)))]
        for index in ranked[ranked < cut][:reposts]:
            shared.append(Repost(name, written[index].id, written[index].time + 1))
        later = ranked[ranked >= cut]
        rows = [(index, True) for index in later[:_HELD_OUT]]
        rows += [(i, False) for i in random.permutation(later[_HELD_OUT:])[: PASSED * _HELD_OUT]]
        heldout += [HeldOut(name, written[index].id, liked) for index, liked in sorted(rows)]
    return Community(written, follows, sorted(shared, key=lambda repost: repost.time), heldout)


def favourite_topic(user: str, topics: int = 8) -> int:
    """The index of the topic that a generated user prefers; `TOPICS` names the first eight."""
    return int(user.removeprefix("user")) % topics


class _Language:
    """Common words and each topic's own, the first of each list being the most frequent."""

    def __init__(self, random: np.random.Generator, script: str, topics: int, size: int) -> None:
        self._random = random
        self._space = "" if script in ("han", "thai") else " "
        real = [_COMMON, *TOPICS.values()] if script == "latin" else []
        units = np.array(_UNITS[script])
        self._lists = []
        for index in range(topics + 1):
            made_up = random.choice(units, (size, 2 if script == "han" else 3))
            known = real[index].split() if index < len(real) else []
            self._lists.append([*known, *map("".join, made_up)][:size])
        frequency = np.cumsum(1 / np.arange(3, size + 3))
        self._cumulative = frequency / frequency[-1]

    def say(self, topic: int, words: int) -> str:
        count = 1 + self._random.poisson(words - 1)
        ranks = np.searchsorted(self._cumulative, self._random.random(count))
        lists = np.where(self._random.random(count) < _ON_TOPIC, topic + 1, 0)
        lists[self._random.integers(count)] = topic + 1
        return self._space.join(self._lists[i][rank] for i, rank in zip(lists, ranks, strict=True))


@dataclass(frozen=True)
class Likes:
    """Generated profiles and queries, in the shapes that the file readers return."""

    rows: dict[str, list[str]]
    labels: dict[str, str]
    queries: dict[str, list[str]]
    truth: dict[str, str]


def likes(users: int, items: int, classes: int = 2, queries: int = 100, seed: int = 0) -> Likes:
    """Generated profiles of about 20 likes, each class leaning to its own part of the catalogue."""
    if min(users, items, classes) < 1 or queries < 0:
        raise InvalidInputError("generated likes need at least one user, item and class")
    random = np.random.default_rng(seed)
    catalogue = [f"item{index:03}" for index in range(items)]
    leaning = 1 + 2 * (np.arange(items) % classes == np.arange(classes)[:, None])
    popularity = np.cumsum(leaning / np.sqrt(np.arange(items) + 10), axis=1)

    def people(prefix: str, count: int) -> tuple[dict[str, list[str]], dict[str, str]]:
        profiles, labels = {}, {}
        for index, label in enumerate(random.integers(classes, size=count)):
            draws = random.random(1 + random.poisson(min(20, items / 3))) * popularity[label, -1]
            name = f"{prefix}{index:03}"
            profiles[name] = [
                catalogue[i] for i in np.unique(popularity[label].searchsorted(draws))
            ]
            labels[name] = f"class{label}"
        return profiles, labels

    return Likes(*people("user", users), *people("query", queries))
