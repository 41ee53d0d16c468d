"""The `halfsight-sp` program."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module

from halfsight.servers.common.front import Front
from halfsight.servers.common.node import Node
from halfsight.servers.common.runtime import run
from halfsight.servers.sp import graph, tables
from halfsight.servers.sp.config import SpConfig
from halfsight.servers.sp.live import Watchers
from halfsight.servers.sp.service import NetworkServicer, erase_account
from halfsight.wire.profile import Role
from halfsight.wire.v1.network_pb2_grpc import add_NetworkServiceServicer_to_server


@asynccontextmanager
async def serve(node: Node[SpConfig]) -> AsyncIterator[None]:
    # Each protocol's module has its `SCHEMAS`, and a `serve` that yields an Annotator or None.
    recommender = import_module(f"halfsight.servers.sp.{node.profile.protocol}")
    front = await Front.open(node, tables.SCHEMA, *recommender.SCHEMAS)
    try:
        front.on_account_deleted(erase_account)
        front.on_keys_reset(graph.change_keys)
        watchers = Watchers(front.db)
        node.spawn(watchers.run(node.stopping))
        async with recommender.serve(node, front) as annotator:
            servicer = NetworkServicer(front, watchers, annotator)
            node.add(add_NetworkServiceServicer_to_server, servicer)
            yield
    finally:
        await front.close()


def main() -> None:
    run(Role.SP, SpConfig, serve)
