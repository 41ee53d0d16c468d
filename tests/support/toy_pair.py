"""A front and a back with no product in them, for testing the runtime that carries one.

`/toy.Toy/Do` takes a command as text. The back's copy of the service is called by the front.
"""

import asyncio
import ctypes
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import grpc
import numpy as np
from google.protobuf.wrappers_pb2 import StringValue

from halfsight import errors
from halfsight.crypto.sealing import unseal
from halfsight.servers.common.config import Config
from halfsight.servers.common.runtime import run
from tests.support.deployment import do


def add_toy(servicer, server):
    handler = grpc.unary_unary_rpc_method_handler(
        servicer, StringValue.FromString, StringValue.SerializeToString
    )
    server.add_registered_method_handlers("toy.Toy", {"Do": handler})


async def multiply(party, own):
    product = await party.product(np.array([own], np.uint64), np.array([own], np.uint64))
    return (await party.open(product))[0]


async def follow(party):
    while True:
        match (await party.peer.receive()).decode():
            case "square":
                await multiply(party, 4)
            case "refuse":
                raise errors.LimitError("past the toy's limit")
            case "hang":
                await asyncio.Event().wait()
            case "slow":
                await asyncio.sleep(1)
                await party.peer.send(b"done")


async def echo(link):
    while True:
        await link.send(await link.receive())


class Toy:
    def __init__(self, node):
        self.node = node
        self.begun = 0
        if node.role.is_front:
            self.sessions = node.sessions("toy", self.count)
            self.links = node.links("echo")
        else:
            node.on_session("toy", follow)
            node.on_link("echo", echo)

    async def count(self, party):
        self.begun += 1

    async def __call__(self, request, context):
        return StringValue(value=str(await self.obey(*request.value.split(" ", 1))))

    async def obey(self, verb, argument=""):
        match verb:
            case "raise":
                raise getattr(errors, argument)("as asked")
            case "crash":
                raise KeyError(argument)
            case "back":
                return await do(self.node.back, argument)
            case "open":
                return unseal(self.node.envelope_keys[0], b"toy", bytes.fromhex(argument)).decode()
            case "begun":
                return self.begun
            case "keep":
                return await asyncio.sleep(1)
            case "block":  # Holds the event loop and the interpreter's lock.
                return ctypes.PyDLL(None).sleep(int(argument))
            case "echo":
                rng = np.random.default_rng(0)
                messages = [rng.bytes(int(size)) for size in argument.split()]
                async with self.links.hold() as link:
                    for message in messages:
                        await link.send(message)
                    return messages == [await link.receive() for _ in messages]
        async with self.sessions.hold() as party:
            await party.peer.send(verb.encode())
            if verb == "square":
                return await multiply(party, int(argument) - 4)
            return (await party.peer.receive()).decode()


@asynccontextmanager
async def serve(node):
    node.add(add_toy, Toy(node))
    yield


def main():
    run(Config.load(Path(sys.argv[-1])).role, Config, serve)
