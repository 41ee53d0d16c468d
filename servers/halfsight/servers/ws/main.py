"""The `halfsight-ws` program."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module

from halfsight.servers.common.back import Back
from halfsight.servers.common.node import Node
from halfsight.servers.common.runtime import run
from halfsight.servers.ws.config import WsConfig
from halfsight.wire.profile import Role


@asynccontextmanager
async def serve(node: Node[WsConfig]) -> AsyncIterator[None]:
    # Each protocol's module has its `SCHEMAS` and its `serve`.
    recommender = import_module(f"halfsight.servers.ws.{node.profile.protocol}")
    back = await Back.open(node, *recommender.SCHEMAS)
    try:
        async with recommender.serve(node, back):
            yield
    finally:
        await back.close()


def main() -> None:
    run(Role.WS, WsConfig, serve)
