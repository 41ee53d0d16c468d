"""The life of a server process, from its command line to its exit."""

import argparse
import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from importlib.metadata import version
from pathlib import Path

import grpc
import uvloop
from prometheus_client import start_http_server
from threadpoolctl import threadpool_limits

from halfsight.errors import HalfsightError, InvalidInputError
from halfsight.servers.common import metrics
from halfsight.servers.common.home import Home
from halfsight.servers.common.listener import check_port
from halfsight.servers.common.logs import configure_logs
from halfsight.servers.common.node import C, Node
from halfsight.wire.profile import Role, split_address

__all__ = ["Node", "run"]

log = logging.getLogger(__name__)

Serve = Callable[[Node[C]], AbstractAsyncContextManager[None]]


def run(role: Role, config_type: type[C], serve: Serve[C]) -> None:
    """Be `halfsight-<role>`. `serve` sets the role up, and is left once calls have drained."""
    parser = argparse.ArgumentParser(f"halfsight-{role}", description=f"Run the {role} server.")
    parser.add_argument("--config", type=Path, required=True, help="the role's config.toml")
    parser.add_argument("--check", action="store_true", help="check the config file, then exit")
    parser.add_argument("--version", action="version", version=version("halfsight"))
    arguments = parser.parse_args()
    os.umask(0o077)
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # Children only exec, and its handlers can hang.
    try:
        config = config_type.load(arguments.config)
        if config.role is not role:
            raise InvalidInputError(f"{arguments.config} is for {config.role}, not {role}")
        if arguments.check:
            return
        configure_logs(role, config.log_level)
        home = Home(arguments.config.parent, config)
        _prepare(home)
        uvloop.run(_live(home, config, serve))
    except HalfsightError as error:
        sys.exit(f"{parser.prog}: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        log.critical("crashed", exc_info=True)
        sys.exit(f"{parser.prog}: internal error ({type(error).__name__}); the log says where")


def _prepare(home: Home) -> None:
    home.check_modes()
    metrics.EXPIRY.set(home.check_certificate().timestamp())
    home.check_cards()
    check_port(home.config.listen)
    if address := home.config.metrics_listen:
        check_port(address)
        host, port = split_address(address)
        start_http_server(port, host)
    # BLAS workers spin between calls, and starve the peers and the event loop.
    threadpool_limits(1)


async def _live(home: Home, config: C, serve: Serve[C]) -> None:
    node = Node(home, config)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, node.stopping.set)
    try:
        async with serve(node):
            try:
                await _listen(node)
            finally:
                await node.cancel_tasks()
    finally:
        await node.board.close()
    if node.crash:
        raise node.crash
    log.info("stopped")


async def _listen(node: Node[C]) -> None:
    gc.freeze()  # Else full collections walk numba's objects, in the middle of queries.
    await node.listener.start()
    for role in node.home.callees:
        node.spawn(_watch(node, role))
    node.started.set()
    log.info("serving", extra={"listen": node.config.listen})
    await node.stopping.wait()
    log.info("stopping")
    stop = node.listener.stop(node.config.timeouts.drain_s)
    if node.role.is_front:
        await stop  # Its calls need its links to the end.
    else:
        await asyncio.gather(stop, node.board.drain())


async def _watch(node: Node[C], role: Role) -> None:
    """Keep the health of a peer, under the peer's name, equal to whether it answers."""
    channel = node.board.connection(role).channel
    was_up = False
    while True:
        state = channel.get_state(try_to_connect=True)
        up = state is grpc.ChannelConnectivity.READY
        await node.listener.report(role, serving=up)
        metrics.PEER_UP.labels(role).set(up)
        if up != was_up:
            log.info("peer up" if up else "peer down", extra={"peer": role})
        was_up = up
        await channel.wait_for_state_change(state)
