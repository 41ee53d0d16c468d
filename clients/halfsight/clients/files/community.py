"""The feed folder: a community's posts, follows, reposts and held-out rows."""

import csv
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from halfsight.clients.files.source import Source, clean, quoted
from halfsight.clients.files.table import Table
from halfsight.clients.files.times import read_times
from halfsight.errors import InvalidInputError

POST_COLUMNS = ("post", "author", "time", "text")
_FILES = {
    "posts": POST_COLUMNS,
    "follows": ("follower", "followee"),
    "reposts": ("user", "post", "time"),
    "heldout": ("user", "post", "reposted"),
}


@dataclass(frozen=True, slots=True)
class Post:
    id: str
    author: str
    time: float
    text: str


@dataclass(frozen=True, slots=True)
class Follow:
    follower: str
    followee: str


@dataclass(frozen=True, slots=True)
class Repost:
    user: str
    post: str
    time: float


@dataclass(frozen=True, slots=True)
class HeldOut:
    """A post to score for a user, and whether they reposted it, if that is known."""

    user: str
    post: str
    reposted: bool | None


@dataclass(frozen=True, slots=True, repr=False)
class Community:
    """Posts and reposts are oldest first. Times are Unix seconds."""

    posts: list[Post]
    follows: list[Follow]
    reposts: list[Repost]
    heldout: list[HeldOut]

    @property
    def users(self) -> list[str]:
        """Every account that is named anywhere."""
        names = [post.author for post in self.posts]
        names += [name for edge in self.follows for name in (edge.follower, edge.followee)]
        names += [row.user for row in self.reposts] + [row.user for row in self.heldout]
        return list(dict.fromkeys(names))

    @property
    def cut(self) -> float:
        """The time of the oldest held-out post. Training may use only what is older."""
        held = {row.post for row in self.heldout}
        return min((post.time for post in self.posts if post.id in held), default=math.inf)


def read_community(folder: str | Path, *, day_first: bool | None = None) -> Community:
    """The four tables of a feed folder, checked against each other."""
    paths = _paths(Path(folder))

    def table(name: str) -> Table:
        return Table(Source(paths[name]), *_FILES[name])

    posts = {post.id: post for post in read_posts(table("posts"), day_first)}
    return Community(
        sorted(posts.values(), key=lambda post: post.time),
        _follows(table("follows")),
        _reposts(table("reposts"), posts, day_first),
        _heldout(table("heldout"), posts),
    )


def write_community(community: Community, folder: str | Path) -> None:
    """Write a feed folder that `read_community` reads back."""
    rows: dict[str, Iterable[tuple[object, ...]]] = {
        "posts": ((p.id, p.author, _iso(p.time), p.text) for p in community.posts),
        "follows": ((f.follower, f.followee) for f in community.follows),
        "reposts": ((r.user, r.post, _iso(r.time)) for r in community.reposts),
        "heldout": ((h.user, h.post, h.reposted and 1) for h in community.heldout),
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, header in _FILES.items():
        with Path(folder, f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(header)
            writer.writerows([0 if cell is False else cell for cell in row] for row in rows[name])


def read_posts(table: Table, day_first: bool | None) -> list[Post]:
    """A post for each row, in the table's order. Rows with one id must say the same."""
    post, author, time, text = map(table.need, POST_COLUMNS)
    rows, times = [], {}
    for cells in table:
        rows.append((table.filled(cells, post), table.filled(cells, author), clean(cells[text])))
        times[table.row] = table.filled(cells, time)
    posts = [
        Post(name, by, when, said)
        for (name, by, said), when in zip(rows, read_times(table, times, day_first), strict=True)
    ]
    first: dict[str, Post] = {}
    for row, found in zip(times, posts, strict=True):
        if first.setdefault(found.id, found) != found:
            raise table.error(f"another post already has the id {quoted(found.id)}", row)
    return posts


def _paths(folder: Path) -> dict[str, Path]:
    wanted = ", ".join(f"{name}.csv" for name in _FILES)
    try:
        files = sorted(folder.iterdir())
    except OSError as error:
        raise InvalidInputError(f"{folder}: {error.strerror}; give a folder of {wanted}") from None
    paths = {}
    for name in _FILES:
        found = [f for f in files if re.fullmatch(rf"(?i){name}\.(csv|tsv|txt)(\.gz)?", f.name)]
        if not found:
            raise InvalidInputError(f"{folder}: no {name}.csv; a feed folder holds {wanted}")
        if len(found) > 1:
            raise InvalidInputError(f"{folder}: has {found[0].name} and {found[1].name}; keep one")
        paths[name] = found[0]
    return paths


def _follows(table: Table) -> list[Follow]:
    follower, followee = table.need("follower"), table.need("followee")
    edges = dict.fromkeys(
        (table.filled(cells, follower), table.filled(cells, followee)) for cells in table
    )
    return [Follow(*edge) for edge in edges if edge[0] != edge[1]]


def _reposts(table: Table, posts: dict[str, Post], day_first: bool | None) -> list[Repost]:
    user, post, time = map(table.need, _FILES["reposts"])
    pairs, times = [], {}
    for cells in table:
        pairs.append((table.filled(cells, user), _known(table, table.filled(cells, post), posts)))
        times[table.row] = table.filled(cells, time)
    timed = zip(pairs, read_times(table, times, day_first), strict=True)
    return sorted((Repost(*pair, when) for pair, when in timed), key=lambda repost: repost.time)


def _heldout(table: Table, posts: dict[str, Post]) -> list[HeldOut]:
    user, post, reposted = table.need("user"), table.need("post"), table.find("reposted")
    return [
        HeldOut(
            table.filled(cells, user),
            _known(table, table.filled(cells, post), posts),
            None
            if reposted is None or not cells[reposted].strip()
            else table.flag(cells, reposted),
        )
        for cells in table
    ]


def _known(table: Table, post: str, posts: dict[str, Post]) -> str:
    if post not in posts:
        raise table.error(f"post {quoted(post)} is not in the posts file; add it or drop this row")
    return post


def _iso(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat()
