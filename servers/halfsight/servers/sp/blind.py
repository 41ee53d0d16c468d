"""The SP under the `blind` protocol: it takes users' calls and leads each run."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import asdict
from functools import partial

import sqlalchemy as sa

from halfsight.errors import InvalidInputError, NotFoundError, NotReadyError, UnavailableError
from halfsight.feed.blind.hands import Hand
from halfsight.feed.blind.settings import Settings
from halfsight.servers.blind import bundles, models, tables
from halfsight.servers.blind.run import SESSION, read_settings, take_part
from halfsight.servers.cluster.crew import Crew, hire
from halfsight.servers.common.front import Front
from halfsight.servers.common.ledger.book import Plan
from halfsight.servers.common.node import Node
from halfsight.servers.sp.config import SpConfig
from halfsight.servers.sp.runs import Report, Runs, Tick
from halfsight.wire.rights import Right
from halfsight.wire.signed import parse
from halfsight.wire.v1 import blind_pb2 as pb
from halfsight.wire.v1.access_pb2 import Done, SignedRequest
from halfsight.wire.v1.blind_pb2_grpc import (
    BlindBackServiceStub,
    add_BlindServiceServicer_to_server,
)

log = logging.getLogger(__name__)

SCHEMAS = (tables.SCHEMA,)
_MODEL_ID_BYTES = 8


@asynccontextmanager
async def serve(node: Node[SpConfig], front: Front) -> AsyncIterator[None]:
    front.ledger.on_record(bundles.BUNDLE, models.follow_bundle)
    with hire(node, node.config.cluster, Hand) as crew:
        servicer = BlindServicer(node, front, crew)
        node.add(add_BlindServiceServicer_to_server, servicer)
        if node.has_dealer and node.config.blind.train_every_s:
            node.spawn(servicer.keep_schedule(node.config.blind.train_every_s))
        yield


class BlindServicer:
    def __init__(self, node: Node[SpConfig], front: Front, crew: Crew[Hand]) -> None:
        self._node = node
        self._crew = crew
        self._front = front
        self._db = front.db
        self._back = BlindBackServiceStub(node.back.channel)
        self._writes = bundles.Writes(0, node.has_dealer)
        self._runs = Runs(front.db)
        self._sessions = node.sessions(SESSION, warm=False)
        front.ledger.on_connection(self._announce)  # Either server may have been restored.

    async def GetOffer(self, request: SignedRequest, context: object) -> pb.BlindOffer:
        call = await self._front.authenticate(request, "blind.offer")

        def offer(conn: sa.Connection) -> pb.BlindOffer:
            rows = bundles.table_rows(conn)
            contributed = bundles.has_bundle(conn, call.account.id, rows)
            return pb.BlindOffer(rows=rows, model=models.serving(conn).id, contributed=contributed)

        return await self._db.read(offer)

    async def GetStatus(self, request: SignedRequest, context: object) -> pb.BlindStatus:
        await self._front.authenticate(request, "blind.status")
        standing, model = await self._db.read(models.standing), await self._db.read(models.serving)
        return pb.BlindStatus(
            rows=standing.rows,
            bundles=standing.bundles,
            outdated=standing.outdated,
            needed=standing.needed,
            model=model.id,
            model_rows=model.rows,
            training=self._runs.stage,
            last_run=self._runs.last,
        )

    async def Upload(self, request: SignedRequest, context: object) -> Done:
        return await self._write(request, "blind.upload", self._writes.upload)

    async def Withdraw(self, request: SignedRequest, context: object) -> Done:
        return await self._write(request, "blind.withdraw", self._writes.withdraw)

    async def SetTable(self, request: SignedRequest, context: object) -> Done:
        return await self._write(request, "blind.table", self._writes.set_table)

    async def Fetch(self, request: SignedRequest, context: object) -> pb.BlindRelease:
        call = await self._front.authenticate(request, "blind.fetch")
        account = call.account.id

        def look_up(conn: sa.Connection) -> tuple[bytes, dict[bytes, bytes]]:
            model = models.serving(conn).id
            return model, models.shares_for(conn, model, call)

        while True:  # again if the model left service between our reading and the WS's
            model, shares = await self._db.read(look_up)
            if not model:
                raise NotReadyError("no model is in service; ranking stays on the device till then")
            asked = pb.BlindShareRequest(
                envelope=call.envelope, model=model, personal=account in shares
            )
            async with self._asking_about(model):
                theirs = await self._back.FetchShare(asked)
                ours = shares[account if theirs.personal else models.NOBODY]
                return pb.BlindRelease(front_share=ours, sealed_back_share=theirs.sealed)

    async def Train(
        self, request: SignedRequest, context: object
    ) -> AsyncIterator[pb.BlindProgress]:
        call = await self._front.authenticate(request, "blind.train", Right.ADMIN)
        settings = read_settings(parse(pb.BlindSettings, call.part))
        async with aclosing(self._runs.watch(partial(self._train, settings))) as events:
            async for event in events:
                yield pb.BlindProgress(**event._asdict()) if isinstance(event, Tick) else event

    async def keep_schedule(self, seconds: float) -> None:
        async def due() -> bool:
            # After a change of table, a model of a few early bundles would serve most users worse.
            standing = await self._db.read(models.standing)
            return not standing.needed and standing.bundles >= standing.outdated

        await self._runs.every(seconds, partial(self._train, self._node.config.blind.training), due)

    async def _write(self, request: SignedRequest, purpose: str, plan: Plan) -> Done:
        await self._front.ledger.write([await self._front.authenticate(request, purpose)], plan)
        return Done()

    async def _train(self, settings: Settings, report: Report) -> pb.BlindProgress:
        self._writes.require_dealer()
        (await self._db.read(models.standing)).require_release()
        await self._announce()
        model = secrets.token_bytes(_MODEL_ID_BYTES)
        async with self._sessions.hold() as party, AsyncExitStack() as ledger:
            await self._crew.pair(party)
            version = await ledger.enter_async_context(self._front.ledger.hold(check=True))
            given = pb.BlindSettings(**asdict(settings))
            order = pb.BlindRun(model=model, version=version, settings=given)
            await party.peer.send(order.SerializeToString())
            outcome = await take_part(
                party, self._crew, self._db, self._node.folder, order, report, ledger.aclose
            )
        self._sessions.drop()  # with the masks that were ordered ahead
        if not outcome.sound:
            raise InvalidInputError(
                f"training at rate {settings.rate:g} gave a model that ranks worse than chance, so "
                "it was rejected and the last good model stays; try a lower rate"
            )
        await asyncio.shield(self._db.write(partial(models.adopt, model=model), scrub=True))
        with suppress(UnavailableError):  # The next connection or fetch tells the WS.
            await self._announce()
        return pb.BlindProgress(model=model, bundles=outcome.users, scores=outcome.scores)

    async def _announce(self) -> None:
        """Tell the WS which model is in service."""
        if model := (await self._db.read(models.serving)).id:
            async with self._asking_about(model):
                await self._back.Adopt(pb.BlindModelId(model=model))

    @asynccontextmanager
    async def _asking_about(self, model: bytes) -> AsyncIterator[None]:
        """Call the WS. If it lacks the model, the block ends and the model leaves service."""
        try:
            async with self._node.back.calling():
                yield
        except NotFoundError:
            log.warning("the ws has no shares of a model", extra={"model": model.hex()})
            await self._db.write(partial(models.lose, model=model), scrub=True)
