"""Posts that one person saw on another network, and how they reacted."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from html.parser import HTMLParser
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from halfsight.clients.files.community import POST_COLUMNS, read_posts
from halfsight.clients.files.document import Text, is_json, read_records
from halfsight.clients.files.source import Source, clean, quoted
from halfsight.clients.files.table import Table
from halfsight.clients.files.times import seconds

_Name = Annotated[Text, Field(min_length=1)]


@dataclass(frozen=True, slots=True)
class SeenPost:
    id: str
    author: str
    time: float
    text: str
    reposted: bool
    liked: bool


def read_timeline(path: str | Path, *, day_first: bool | None = None) -> list[SeenPost]:
    """Posts and reactions, oldest first, from Mastodon statuses or a table.

    A boost stands for the post that it boosts. A post that appears twice is kept once, with the
    reactions of both.
    """
    source = Source(path)
    posts: dict[str, SeenPost] = {}
    for post in _statuses(source) if is_json(source) else _rows(source, day_first):
        if old := posts.get(post.id):
            post = replace(
                old, reposted=old.reposted or post.reposted, liked=old.liked or post.liked
            )
        posts[post.id] = post
    return sorted(posts.values(), key=lambda post: post.time)


def _rows(source: Source, day_first: bool | None) -> list[SeenPost]:
    table = Table(source, *POST_COLUMNS, "reposted", "liked")
    columns = table.find("reposted"), table.find("liked")
    reactions = [[at is not None and table.flag(cells, at) for at in columns] for cells in table]
    return [
        SeenPost(post.id, post.author, post.time, post.text, *reacted)
        for post, reacted in zip(read_posts(table, day_first), reactions, strict=True)
    ]


class _Account(BaseModel, defer_build=True):
    acct: _Name


class _Status(BaseModel, defer_build=True, coerce_numbers_to_str=True):
    id: _Name
    account: _Account
    created_at: datetime
    content: Text | None
    spoiler_text: Text | None = None
    reblog: "_Status | None" = None
    reblogged: bool | None = None
    favourited: bool | None = None


def _statuses(source: Source) -> list[SeenPost]:
    posts = []
    for outer in read_records(source, _Status, ("statuses",), "a Mastodon status"):
        status = outer.reblog or outer
        try:
            text = _PlainText.of(status.content or "")
        except (AssertionError, ValueError):  # how html.parser refuses
            raise source.error(f"status {quoted(status.id)} holds broken HTML") from None
        posts.append(
            SeenPost(
                clean(status.id),
                clean(status.account.acct),
                seconds(status.created_at),
                clean(f"{status.spoiler_text or ''}\n{text}"),
                reposted=bool(status.reblogged or outer.reblogged),
                liked=bool(status.favourited or outer.favourited),
            )
        )
    return posts


class _PlainText(HTMLParser):
    """Inline tags leave no gap, because Mastodon cuts hashtags, mentions and links into spans."""

    _BREAKS = frozenset(["br", "p", "div", "li", "blockquote", "pre", "h1", "h2", "h3", "h4"])

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[str] = []

    @classmethod
    def of(cls, html: str) -> str:
        parser = cls()
        parser.feed(re.sub("<(?![^<>]*>)", "&lt;", html))  # unclosed tags take quadratic time
        parser.close()
        return "".join(parser._parts).strip()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag in self._BREAKS and self._parts[-1:] != ["\n"]:
            self._parts.append("\n")

    def handle_data(self, data: str) -> None:
        self._parts.append(data)
