"""What a device learns from: its own history, and the model that it helps the servers to train."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from halfsight.clients.feed.device import Device
from halfsight.clients.feed.inbox import KEPT, Inbox
from halfsight.clients.feed.reader import Reader
from halfsight.clients.feed.recommender import Offer, Recommender
from halfsight.clients.feed.values import OutsidePost, Post
from halfsight.crypto.keys import digest
from halfsight.errors import InvalidInputError
from halfsight.feed.history import MAX_GROUPS, MAX_WRITTEN, History, draw, wanted
from halfsight.feed.posts import Delivered
from halfsight.feed.ranker import Ranker


class Scorer:
    """One reader's taste, fixed at the moment it was made. It works offline."""

    def __init__(self, history: History, recommender: Recommender, model: bytes | None) -> None:
        self.history = history
        self._recommender = recommender
        self.model = model

    def scores(self, posts: Sequence[Post | OutsidePost], *, refine: bool = True) -> list[float]:
        """Higher is better. Without `refine`, the servers' model decides alone."""
        ranker = self._refined if refine else self._shared
        return [float(score) for score in ranker.scores([self._read(post) for post in posts])]

    def explain(self, post: Post, *, refine: bool = True) -> Post:
        """The post, with its score and the reasons for it."""
        why = (self._refined if refine else self._shared).explain(self._read(post))
        return replace(post, score=why.score, why=why)

    def rank(
        self, posts: Iterable[Post | OutsidePost], *, why: bool = False, refine: bool = True
    ) -> list[Post]:
        """Best first, and among equals the newest."""
        given = [p if isinstance(p, Post) else Post(p.id, p.author, p.time, p.text) for p in posts]
        if why:
            scored = [self.explain(post, refine=refine) for post in given]
        else:
            scores = zip(given, self.scores(given, refine=refine), strict=True)
            scored = [replace(post, score=score) for post, score in scores]
        return sorted(scored, key=lambda post: (post.score, post.time, post.position), reverse=True)

    @cached_property
    def _refined(self) -> Ranker:
        return self._ranker(refine=True)

    @cached_property
    def _shared(self) -> Ranker:
        return self._ranker(refine=False)

    def _ranker(self, *, refine: bool) -> Ranker:
        prior = self._recommender.prior(self.model) if self.model else None
        return Ranker(self.history, prior, refine=refine)

    def _read(self, post: Post | OutsidePost) -> Delivered:
        return _delivered(post, self._recommender, self.model)


def _delivered(
    post: Post | OutsidePost, recommender: Recommender, model: bytes | None
) -> Delivered:
    if not isinstance(post, Post):
        return Delivered(post.author, post.text)
    vector = recommender.vector(post.attached, model) if post.attached and model else None
    return Delivered(post.author, post.text, post.features, vector)


class _Kept(NamedTuple):
    basis: bytes
    sample: set[bytes]
    history: History


class Learner:
    def __init__(
        self, device: Device, inbox: Inbox, reader: Reader, recommender: Recommender
    ) -> None:
        self._reader = reader
        self._device = device
        self._inbox = inbox
        self._recommender = recommender
        self._seed = recommender.connection.account.keys.derive(b"halfsight sample")
        self._kept: _Kept | None = None
        self._scorer: Scorer | None = None

    @property
    def contributing(self) -> bool:
        return bool(self._device.get("contributing"))

    def observe(self, posts: Iterable[OutsidePost]) -> None:
        """Keep posts from another network. Seeing one again updates its text and the reaction."""
        try:
            rows = [
                (
                    digest(post.id.encode()),
                    post.author,
                    post.time,
                    post.text,
                    post.reposted or post.liked,
                )
                for post in posts
            ]
            with self._device.write() as db:
                db.executemany("REPLACE INTO elsewhere VALUES (?, ?, ?, ?, ?)", rows)
                for liked in (False, True):
                    db.execute(
                        "DELETE FROM elsewhere WHERE rowid IN (SELECT rowid FROM elsewhere "
                        "WHERE liked = ? ORDER BY time DESC LIMIT -1 OFFSET ?)",
                        (liked, KEPT),
                    )
            self._kept = None
        except UnicodeEncodeError:
            raise InvalidInputError("a post's id, author or text is not valid Unicode") from None

    def scorer(self) -> Scorer:
        history, model = self._history(), self._device.get("model")
        if not (self._scorer and self._scorer.history is history and self._scorer.model == model):
            self._scorer = Scorer(history, self._recommender, model)
        return self._scorer

    async def contribute(self) -> int:
        groups = await self._upload(await self._recommender.offer())
        self._device.put("contributing", b"yes")
        return groups

    async def withdraw(self) -> None:
        self._device.put("contributing", b"")
        await self._recommender.withdraw()
        self._device.put("uploaded form", b"")

    async def refresh(self, anything_lost: Callable[[], Awaitable[bool]]) -> None:
        """Fetch the model if it is new. After an opt-in, replace a contribution that is stale."""
        offer = await self._recommender.offer()
        if offer.model and offer.model.encode() != self._device.get("model version"):
            self._device.put("model", await self._recommender.fetch())
            if self._recommender.attaches:
                await self._reader.refetch()
            self._device.put("model version", offer.model.encode())
        if not self.contributing:
            return
        uploaded = self._device.get("uploaded form")
        if uploaded == _form(offer) and not offer.contributed and not await anything_lost():
            self._device.put("contributing", b"")  # the user withdrew it from another device
        elif not offer.contributed or self._device.get("uploaded reposts") != self._reactions():
            await self._upload(offer)

    async def _upload(self, offer: Offer) -> int:
        reactions, groups = self._reactions(), self._history().groups
        if groups:
            await self._recommender.contribute(groups, offer)
        elif offer.contributed or self._device.get("uploaded form"):
            await self._recommender.withdraw()
        self._device.put("uploaded form", _form(offer) if groups else b"")
        self._device.put("uploaded reposts", reactions)
        return len(groups)

    def _liked(self) -> tuple[list[bytes], list[bytes]]:
        """The latest reposts, here and elsewhere, oldest first."""
        with self._device.read() as db:
            here, elsewhere = (
                [post for (post,) in db.execute(f"{query} DESC LIMIT {MAX_GROUPS}")]
                for query in (
                    "SELECT id FROM reposted ORDER BY rowid",
                    "SELECT id FROM elsewhere WHERE liked ORDER BY time DESC, id",
                )
            )
        # When both are plentiful, each gets half of the groups.
        spare = MAX_GROUPS - min(len(here), MAX_GROUPS // 2)
        elsewhere = elsewhere[:spare]
        return here[: MAX_GROUPS - len(elsewhere)][::-1], elsewhere[::-1]

    def _reactions(self) -> bytes:
        """Changes when the reposts do. New posts alone are no reason to upload again."""
        here, elsewhere = self._liked()
        return digest(*here, *elsewhere)

    def _history(self) -> History:
        """Opening and analysing the sample is the cost, so the result is kept while it holds."""
        here, elsewhere = self._liked()
        with self._device.read() as db:
            latest = f"SELECT text FROM written ORDER BY rowid DESC LIMIT {MAX_WRITTEN}"
            written = [text for (text,) in db.execute(latest)][::-1]
            reposted = {post for (post,) in db.execute("SELECT id FROM reposted")}
            passed = "SELECT id FROM elsewhere WHERE NOT liked ORDER BY time, id"
            # The two sources are sampled apart, since only one of them has the SP's features.
            outside = draw([post for (post,) in db.execute(passed)], elsewhere, self._seed)
            one = "SELECT author, text FROM elsewhere WHERE id = ?"
            rows = ((post, db.execute(one, (post,)).fetchone()) for post in wanted(outside))
            posts = {post: Delivered(*row) for post, row in rows if row}
        received = [post for post in self._inbox.ids() if post not in reposted] if here else []
        inside = draw(received, here, self._seed)
        # A few more posts to pass over are no reason to start again. Twice as many are.
        choice = b"%d %d" % (len(received).bit_length(), len(posts))
        basis = digest(choice, self._reactions(), *map(str.encode, written))
        if self._kept and self._kept.basis == basis and self._kept.sample <= {*received, *here}:
            return self._kept.history

        model = self._device.get("model")
        opened, refused = self._inbox.read(wanted(inside))
        for post in opened:
            posts[bytes.fromhex(post.id)] = _delivered(post, self._recommender, model)
        history = History(outside + inside, posts, written)
        # A refused post may yet be accepted, and what is attached is read with the model.
        settled = not refused and not any(post.attached for post in opened)
        self._kept = _Kept(basis, wanted(inside), history) if settled else None
        return history


def _form(offer: Offer) -> bytes:
    return f"for {offer.form}".encode()
