"""One server's part in a run: from a snapshot of its bundles to a stored model."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import cast

import sqlalchemy as sa

from halfsight.errors import ProtocolError, StorageError, UnavailableError
from halfsight.feed.blind.batch import Spool
from halfsight.feed.blind.hands import Hands
from halfsight.feed.blind.settings import Settings
from halfsight.feed.blind.training import Outcome, Report, Run
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.party import Party
from halfsight.servers.blind import bundles, models
from halfsight.servers.common.ledger import records
from halfsight.servers.common.storage import Database
from halfsight.wire.v1.blind_pb2 import BlindRun, BlindSettings

SESSION = "blind"


def read_settings(given: BlindSettings) -> Settings:
    return Settings(**{field.name: value for field, value in given.ListFields()})


async def take_part(
    party: Party,
    workers: Hands,
    db: Database,
    folder: Path,
    order: BlindRun,
    report: Report = lambda stage, done, total: None,
    pinned: Callable[[], Awaitable[None]] | None = None,
) -> Outcome:
    """Train, and if the model is sound, return once both servers have stored all of it.

    The ledger must stay at `order.version` until `pinned` is called. Refuses if this server
    counts too few changed bundles for a release.
    """
    settings, model = read_settings(order.settings), order.model
    try:
        with closing(Spool(folder)) as halves, closing(Spool(folder)) as scratch:
            rows, accounts = await _snapshot(party, db, order.version, halves, pinned)
            run = Run(cast(DealtParty, party), settings, halves, scratch, report, workers)
            outcome = await run.train()
            if not outcome.sound:
                return outcome
            await db.write(partial(models.begin, model=model, rows=rows, version=order.version))
            owners = iter([models.Owner(), *accounts])
            async for shares in run.release():
                by_owner = {next(owners): share for share in shares}
                await db.write(partial(models.keep, model=model, by_owner=by_owner))
    except OSError as error:
        raise StorageError(f"training has no room for its work files: {error.strerror}") from None
    await db.write(partial(models.finish, model=model))
    if await party.exchange(model) != model:
        raise ProtocolError("the two servers stored different models")
    return outcome


async def _snapshot(
    party: Party,
    db: Database,
    version: int,
    halves: Spool,
    pinned: Callable[[], Awaitable[None]] | None,
) -> tuple[int, list[models.Owner]]:
    """Copy the bundles aside, so that uploads may go on. Returns the rows, and the accounts."""
    loop, begun = asyncio.get_running_loop(), asyncio.Event()

    def copy(conn: sa.Connection) -> tuple[int, list[models.Owner]]:
        if records.version(conn) != version:
            raise UnavailableError("the two servers' stores are not yet in step; try again")
        standing = models.standing(conn)
        standing.require_release()
        loop.call_soon_threadsafe(begun.set)
        accounts = []
        for record in bundles.scan(conn, standing.rows):
            accounts.append(models.Owner(record.key, bundles.uploader(record)))
            halves.append(record.half)
        return standing.rows, accounts

    copying = asyncio.create_task(db.read(copy))
    copying.add_done_callback(lambda _: begun.set())
    try:
        await begun.wait()
        if copying.done():
            copying.result()
        await party.exchange(b"")
        if pinned:
            await pinned()
        return await copying
    finally:
        copying.cancel()
