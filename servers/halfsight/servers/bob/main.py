"""The `halfsight-bob` program."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from halfsight.servers.bob.session import Follower
from halfsight.servers.common.back import Back
from halfsight.servers.common.limits import AccessConfig
from halfsight.servers.common.node import Node
from halfsight.servers.common.runtime import run
from halfsight.servers.knn.config import KnnSection
from halfsight.servers.knn.stored import Half
from halfsight.servers.knn.writes import Writes
from halfsight.wire.profile import Role


class BobConfig(AccessConfig):
    knn: KnnSection = KnnSection()


@asynccontextmanager
async def serve(node: Node[BobConfig]) -> AsyncIterator[None]:
    back = await Back.open(node)
    try:
        for purpose, plan in Writes(Half.SEED, node.config.knn).plans().items():
            back.ledger.accept(purpose, plan)
        node.on_session("knn", Follower(back).follow)
        yield
    finally:
        await back.close()


def main() -> None:
    run(Role.BOB, BobConfig, serve)
