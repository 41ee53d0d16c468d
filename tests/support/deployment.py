"""A deployment of the toy pair and a real dealer, and calls to it."""

from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import pytest
from google.protobuf.wrappers_pb2 import StringValue

from halfsight.deploy.local import local_deployment
from halfsight.wire.channel import Connection
from halfsight.wire.profile import Job

CHECKOUT = Path(__file__).parents[2]


@contextmanager
def toy_deployment(**options):
    mains = dict.fromkeys(Job.KNN.pair, "tests.support.toy_pair")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(CHECKOUT))
        with local_deployment(jobs=[Job.KNN], mains=mains, **options) as deployment:
            yield deployment


@asynccontextmanager
async def connected(endpoint, identity=None, **options):
    connection = Connection(endpoint, identity, **options)
    try:
        yield connection
    finally:
        await connection.close()


async def do(connection, command):
    method = connection.channel.unary_unary(
        "/toy.Toy/Do",
        request_serializer=StringValue.SerializeToString,
        response_deserializer=StringValue.FromString,
    )
    async with connection.calling():
        return (await method(StringValue(value=command))).value
