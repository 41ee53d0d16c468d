"""`halfsight-dealer`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from halfsight.mpc import dealt, products, routing, squares  # noqa: F401  Their correlations.
from halfsight.servers.common.config import Config
from halfsight.servers.common.runtime import Node, run
from halfsight.servers.dealer.pairing import Pairing
from halfsight.wire.profile import Role


@asynccontextmanager
async def serve(node: Node[Config]) -> AsyncIterator[None]:
    node.listener.accept_links(Pairing(node).answer)
    yield


def main() -> None:
    run(Role.DEALER, Config, serve)
