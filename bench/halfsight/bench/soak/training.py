"""Contributors whose taste changes with every model, so that a stale or mixed model shows."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from random import Random

import numpy as np

from halfsight.bench.soak.history import History, require
from halfsight.bench.soak.links import PATIENCE_S
from halfsight.clients.connection import Connection
from halfsight.clients.feed import blind
from halfsight.clients.feed.recommender import Training
from halfsight.errors import BusyError, NotReadyError, UnavailableError
from halfsight.feed.blind import bundle, release
from halfsight.feed.blind.layout import BLOCK, MIN_ROWS
from halfsight.feed.features import FEATURES
from halfsight.feed.history import PASSED, Group
from halfsight.feed.posts import Post, word_row

WORDS = ["chess", "jazz", "rowing", "opera", "baking", "birds", "trains"]
QUICK = Training(dimensions=2, epochs=2)
_RETRY_S = 0.25


def groups_of(favourite: str) -> list[Group]:
    """A history in which posts of one word are reposted, and others passed over."""
    liked, *others = (
        Post("publisher", (word,), bytes(FEATURES))
        for word in sorted(WORDS, key=lambda word: word != favourite)
    )
    return [Group(liked, tuple(others[:PASSED]))] * BLOCK


async def contribute(account: Connection, favourite: str) -> None:
    await blind.upload(account, bundle.split(bundle.Sample.of(groups_of(favourite), MIN_ROWS)))


async def favourite_of(account: Connection) -> str | None:
    """The word that the account's model scores highest, if a model is in service."""
    try:
        scores = release.prior(await blind.fetch(account)).scores
    except NotReadyError:
        return None
    by_row = {word_row(word, len(scores)): word for word in WORDS}
    return by_row.get(int(np.argmax(scores)), "a word that nobody used")


class Panel:
    """Just enough accounts for a release, which must be the deployment's only contributors."""

    def __init__(
        self, admin: Connection, accounts: Sequence[Connection], favourite: str | None
    ) -> None:
        self._admin = admin
        self._accounts = accounts
        self._favourite: History[str | None] = History(favourite)

    async def train(self, random: Random) -> None:
        async with self._favourite.turn:
            word = random.choice([word for word in WORDS if word != self._favourite.acknowledged])
            for account in self._accounts:
                await contribute(account, word)
            await self._favourite.change(word, self._release())

    async def fetch(self, random: Random) -> None:
        await self._check(random.choice(self._accounts))

    async def audit(self) -> None:
        for account in self._accounts:
            await self._check(account)

    async def _check(self, account: Connection) -> None:
        with self._favourite.reading() as possible:
            found = await favourite_of(account)
        require(found in possible, f"the model favours {found}, and not {possible[0]}")

    async def _release(self) -> None:
        """Train until there is a new model. A run that seemed to fail may have released one."""
        before = (await blind.status(self._admin)).model
        async with asyncio.timeout(PATIENCE_S):
            while (status := await blind.status(self._admin)).model == before:
                require(not status.needed, f"{status.needed} acknowledged bundles are missing")
                with suppress(BusyError, UnavailableError, NotReadyError):
                    await blind.train(self._admin, QUICK)
                    return
                await asyncio.sleep(_RETRY_S)
