"""The `halfsight-bob` program."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from halfsight.servers.bob.session import Follower
from halfsight.servers.cluster.config import ClusterSection
from halfsight.servers.cluster.crew import hire
from halfsight.servers.common.back import Back
from halfsight.servers.common.limits import AccessConfig
from halfsight.servers.common.node import Node
from halfsight.servers.common.runtime import run
from halfsight.servers.knn.config import KnnSection
from halfsight.servers.knn.shards import Shard
from halfsight.servers.knn.stored import Half
from halfsight.servers.knn.writes import Writes
from halfsight.wire.profile import Role


class BobConfig(AccessConfig):
    knn: KnnSection = KnnSection()
    cluster: ClusterSection = ClusterSection()


@asynccontextmanager
async def serve(node: Node[BobConfig]) -> AsyncIterator[None]:
    back = await Back.open(node)
    try:
        with hire(node, node.config.cluster, Shard) as crew:
            for purpose, plan in Writes(Half.SEED, node.config.knn).plans().items():
                back.ledger.accept(purpose, plan)
            node.on_session("knn", Follower(back, crew).follow)
            yield
    finally:
        await back.close()


def main() -> None:
    run(Role.BOB, BobConfig, serve)
