"""The WS under the `blind` protocol. It takes neither a request nor a release on the SP's word."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import sqlalchemy as sa

from halfsight.feed.blind.hands import Hand
from halfsight.mpc.party import Party
from halfsight.servers.blind import bundles, models, tables
from halfsight.servers.blind.run import SESSION, take_part
from halfsight.servers.cluster.crew import Crew, hire
from halfsight.servers.common.back import Back
from halfsight.servers.common.node import Node
from halfsight.servers.ws.config import WsConfig
from halfsight.wire.signed import parse
from halfsight.wire.v1 import blind_pb2 as pb
from halfsight.wire.v1.access_pb2 import Done
from halfsight.wire.v1.blind_pb2_grpc import add_BlindBackServiceServicer_to_server

SCHEMAS = (tables.SCHEMA,)


@asynccontextmanager
async def serve(node: Node[WsConfig], back: Back) -> AsyncIterator[None]:
    async def follow(crew: Crew[Hand], party: Party) -> None:
        await crew.pair(party)
        while True:
            order = parse(pb.BlindRun, await party.peer.receive())
            back.ledger.check(order.version)
            await take_part(party, crew, back.db, node.folder, order)

    writes = bundles.Writes(1, node.has_dealer)
    back.ledger.on_record(bundles.BUNDLE, models.follow_bundle)
    back.ledger.accept("blind.upload", writes.upload)
    back.ledger.accept("blind.withdraw", writes.withdraw)
    back.ledger.accept("blind.table", writes.set_table)
    node.add(add_BlindBackServiceServicer_to_server, BlindBackServicer(back))
    with hire(node, node.config.cluster, Hand) as crew:
        if node.has_dealer:
            node.on_session(SESSION, partial(follow, crew))
        yield


class BlindBackServicer:
    def __init__(self, back: Back) -> None:
        self._back = back

    async def Adopt(self, request: pb.BlindModelId, context: object) -> Done:
        await self._adopt(request.model)
        return Done()

    async def FetchShare(
        self, request: pb.BlindShareRequest, context: object
    ) -> pb.BlindSealedShare:
        call = await self._back.authenticate(request.envelope, "blind.fetch")

        def look_up(conn: sa.Connection) -> dict[bytes, bytes]:
            in_service = models.serving(conn).id == request.model
            return models.shares_for(conn, request.model, call) if in_service else {}

        while not (shares := await self._back.db.read(look_up)):
            await self._adopt(request.model)
        personal = request.personal and call.account.id in shares
        share = shares[call.account.id if personal else models.NOBODY]
        return pb.BlindSealedShare(sealed=call.seal(share), personal=personal)

    async def _adopt(self, model: bytes) -> None:
        await self._back.db.write(partial(models.adopt, model=model), scrub=True)
