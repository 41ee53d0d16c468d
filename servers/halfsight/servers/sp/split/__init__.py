"""The SP under the `split` protocol."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from halfsight.servers.common.front import Front
from halfsight.servers.common.node import Node
from halfsight.servers.sp.config import SpConfig
from halfsight.servers.sp.split import store, tables
from halfsight.servers.sp.split.service import SplitServicer
from halfsight.servers.sp.split.vectors import Vectors
from halfsight.servers.sp.timelines import Annotator
from halfsight.wire.v1.split_pb2_grpc import add_SplitServiceServicer_to_server

SCHEMAS = (tables.SCHEMA,)


@asynccontextmanager
async def serve(node: Node[SpConfig], front: Front) -> AsyncIterator[Annotator]:
    front.on_account_deleted(store.erase)
    servicer = SplitServicer(node, front, await front.db.write(store.indexing_key))
    node.add(add_SplitServiceServicer_to_server, servicer)
    if node.config.split.train_every_s:
        node.spawn(servicer.keep_schedule(node.config.split.train_every_s))
    yield Vectors(node.back, front.db).attach
