"""A second copy of a front server, and an address that leads to whichever copy is up."""

import asyncio
import shutil
import socket
from contextlib import asynccontextmanager, closing, contextmanager, suppress

import tomlkit

from halfsight.deploy.supervisor import Supervisor
from halfsight.servers.common.home import Home
from halfsight.wire.profile import split_address


def through(profile, address):
    """A job's profile, with its front server reached at another address."""
    front = profile.front.model_copy(update={"address": address})
    return profile.model_copy(update={"front": front})


@contextmanager
def replica_of(deployment, role, scratch, **options):
    """Run a copy of a role's folder that differs only in where it listens."""
    folder = shutil.copytree(deployment.folder(role), scratch / role)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    config = tomlkit.parse((folder / "config.toml").read_text())
    config["listen"] = address
    del config["metrics_listen"]
    (folder / "config.toml").write_text(tomlkit.dumps(config))
    with closing(Supervisor(scratch, **options)) as replica:
        replica.adopt([Home.open(folder)])
        replica.start()
        yield replica, address


@asynccontextmanager
async def balancer(*addresses):
    """Pass each TCP connection to the first of these loopback addresses that takes it."""

    async def carry(source, sink):
        with closing(sink), suppress(OSError):
            while piece := await source.read(2**16):
                sink.write(piece)
                await sink.drain()

    async def connect(reader, writer):
        with closing(writer), suppress(asyncio.CancelledError):
            for address in addresses:
                with suppress(OSError):
                    far_reader, far_writer = await asyncio.open_connection(*split_address(address))
                    await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))
                    return

    with closing(await asyncio.start_server(connect, "127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
