"""What the feed client takes and returns. Times are Unix seconds."""

from dataclasses import dataclass, field
from typing import Protocol

from halfsight.feed.features import NO_SOCIAL
from halfsight.feed.ranker import Explanation


@dataclass(frozen=True, slots=True)
class Draft:
    """A post to publish. Without a time, it gets the present one."""

    text: str = field(repr=False)
    time: float | None = None


@dataclass(frozen=True, slots=True)
class Post:
    """A readable post. Its text is whatever the author wrote, so escape it before showing it."""

    id: str
    author: str
    time: float
    text: str = field(repr=False)
    reposter: str | None = None
    position: int = 0
    """Where it stands in the timeline: pass it to `live` to carry on after it."""
    score: float | None = field(default=None, repr=False)
    why: Explanation | None = field(default=None, repr=False)
    features: bytes = field(default=NO_SOCIAL, repr=False)
    """The levels of the eight features that the SP computes."""
    attached: bytes = field(default=b"", repr=False)
    """What the recommender protocol sent with it."""


@dataclass(frozen=True, slots=True)
class Refusal:
    """A delivered post that did not check out, and so is not shown."""

    id: str
    author: str
    reason: str


@dataclass(frozen=True)
class Page:
    posts: list[Post]
    cursor: str | None
    """Pass it back for the next page. None on the last."""
    refused: list[Refusal]
    notices: list[str] = field(default_factory=list)
    """Anything else that the reader should be told."""


@dataclass(frozen=True, slots=True)
class Contact:
    """Another account, as this device has pinned it."""

    name: str
    fingerprint: str
    verified: bool = False
    """Whether the user has compared the fingerprint with its owner's."""
    offered: str | None = None
    """The fingerprint that the SP now gives instead. It is refused until the user accepts it."""
    waiting: bool = False
    """In a list of follows: asked for, and not yet approved."""


class OutsidePost(Protocol):
    """A post that lives on another network, such as a `halfsight.clients.files.SeenPost`."""

    @property
    def id(self) -> str: ...
    @property
    def author(self) -> str: ...
    @property
    def time(self) -> float: ...
    @property
    def text(self) -> str: ...
    @property
    def reposted(self) -> bool: ...
    @property
    def liked(self) -> bool: ...
