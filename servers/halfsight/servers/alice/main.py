"""The `halfsight-alice` program."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from halfsight.servers.alice.batches import Batches
from halfsight.servers.alice.config import AliceConfig
from halfsight.servers.alice.mailbox import Mailbox
from halfsight.servers.alice.service import KnnServicer
from halfsight.servers.alice.session import Leader
from halfsight.servers.alice.tables import SCHEMA
from halfsight.servers.cluster.crew import hire
from halfsight.servers.common.front import Front
from halfsight.servers.common.node import Node
from halfsight.servers.common.runtime import run
from halfsight.servers.knn.shards import Shard
from halfsight.wire.profile import Role
from halfsight.wire.v1.knn_pb2_grpc import add_KnnServiceServicer_to_server


@asynccontextmanager
async def serve(node: Node[AliceConfig]) -> AsyncIterator[None]:
    front, limits = await Front.open(node, SCHEMA), node.config.knn
    try:
        with hire(node, node.config.cluster, Shard) as crew:
            leader = Leader(node, front, crew)
            batches = Batches(leader, front, limits)
            mailbox = Mailbox(front, limits)
            servicer = KnnServicer(front, leader, batches, mailbox, limits)
            node.add(add_KnnServiceServicer_to_server, servicer)
            for work in leader.keep_warm(), batches.run(), mailbox.sweep():
                node.spawn(work)
            if limits.work_ahead:
                node.spawn(leader.work_ahead())
            yield
    finally:
        await front.close()


def main() -> None:
    run(Role.ALICE, AliceConfig, serve)
