"""The WS under the `split` protocol: it holds the words' vectors, and hears only from the SP."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import numpy as np
import sqlalchemy as sa

from halfsight.crypto.word_index import cut_indexes
from halfsight.errors import NotFoundError
from halfsight.feed.split.lists import open_list
from halfsight.feed.split.training import Words, encode, train_words
from halfsight.mpc.link import Link
from halfsight.servers.common.back import Back
from halfsight.servers.common.node import Node
from halfsight.servers.ws.config import WsConfig
from halfsight.servers.ws.split.tables import SCHEMA, words
from halfsight.wire.signed import parse
from halfsight.wire.split import LINK, read_settings
from halfsight.wire.v1 import split_pb2 as pb
from halfsight.wire.v1.split_pb2_grpc import add_SplitBackServiceServicer_to_server

SCHEMAS = (SCHEMA,)


@asynccontextmanager
async def serve(node: Node[WsConfig], back: Back) -> AsyncIterator[None]:
    servicer = WordServicer(node, back)
    node.add(add_SplitBackServiceServicer_to_server, servicer)
    node.on_link(LINK, servicer.follow_runs)
    yield


class WordServicer:
    def __init__(self, node: Node[WsConfig], back: Back) -> None:
        self._keys = node.envelope_keys
        self._db = back.db
        self._loading = asyncio.Lock()
        self._loaded: dict[bytes, Words] = {}

    async def GetMeans(self, request: pb.SplitLists, context: object) -> pb.SplitMeans:
        async with self._loading:
            if request.model not in self._loaded:
                self._loaded = {request.model: await self._db.read(partial(_load, request.model))}
            table = self._loaded[request.model]

        def means() -> list[bytes]:
            return [encode(table.mean(open_list(self._keys, sealed))) for sealed in request.lists]

        return pb.SplitMeans(vectors=await asyncio.to_thread(means))

    async def follow_runs(self, link: Link) -> None:
        while True:
            order = parse(pb.SplitRun, await link.receive())
            table = await train_words(link, self._keys, read_settings(order.settings))
            await self._db.write(partial(_save, order, table), scrub=True)
            await link.send(b"")


def _save(order: pb.SplitRun, table: Words, conn: sa.Connection) -> None:
    conn.execute(words.delete().where(words.c.model != order.serving))
    conn.execute(
        words.insert().values(
            model=order.model,
            dimensions=order.settings.dimensions,
            indexes=b"".join(table.rows),
            vectors=encode(table.vectors),
        )
    )


def _load(model: bytes, conn: sa.Connection) -> Words:
    row = conn.execute(words.select().where(words.c.model == model)).first()
    if row is None:
        raise NotFoundError(f"the ws has no half of model {model.hex()}; train again")
    rows = {index: at for at, index in enumerate(cut_indexes(row.indexes))}
    return Words(rows, np.frombuffer(row.vectors, "<f4").reshape(len(rows), row.dimensions))
