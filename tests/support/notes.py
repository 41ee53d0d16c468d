"""The smallest job that uses accounts and the ledger: notes kept in two halves.

It runs as Alice and Bob, in real processes. A file named `crash-<point>` in a role's folder makes
that role kill itself when a write next reaches the point.
"""

import json
import os
import signal
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from unittest import mock

import grpc
import sqlalchemy as sa

from halfsight.clients.account import Account
from halfsight.clients.connection import Client
from halfsight.errors import InvalidInputError
from halfsight.servers.common import tables
from halfsight.servers.common.back import Back
from halfsight.servers.common.front import Front
from halfsight.servers.common.ledger.records import Delete, DeleteKind, Put, Record
from halfsight.servers.common.limits import AccessConfig
from halfsight.servers.common.runtime import run
from halfsight.servers.common.storage import engine
from halfsight.wire.profile import Job, Role
from halfsight.wire.rights import Right
from halfsight.wire.v1.access_pb2 import Done, Envelope, SignedRequest
from tests.support.accounts import invitation


def plan(conn, call):
    """`shared` lists the keys, and each server's part lists its halves. No half deletes."""
    if call.part == b"refuse":
        raise InvalidInputError("this half is refused")
    if not call.shared:
        return [DeleteKind(call.target)]
    return [
        Delete(call.target, key.encode())
        if half is None
        else Put(call.target, key.encode(), call.account.id, half=half.encode())
        for key, half in zip(json.loads(call.shared), json.loads(call.part), strict=True)
    ]


def _serve_methods(node, kind, **methods):
    def add(_, server):
        handlers = {
            name: (
                grpc.stream_unary_rpc_method_handler
                if name == "Write"
                else grpc.unary_unary_rpc_method_handler
            )(method, kind.FromString, Done.SerializeToString)
            for name, method in methods.items()
        }
        server.add_registered_method_handlers("test.Notes", handlers)

    node.add(add, None)


def _method(make, name):
    return make(f"/test.Notes/{name}", lambda m: m.SerializeToString(), Done.FromString)


def _serve_front(node, front):
    async def write(requests, _):
        calls = [await front.authenticate(request, "notes.write") async for request in requests]
        await front.ledger.write(calls, plan)
        return Done()

    async def ask(request, _):
        call = await front.authenticate(request, "notes.ask")
        await front.spend(call, int(call.shared))
        async with node.back.calling():
            return await _method(node.back.channel.unary_unary, "Ask")(call.envelope)

    _serve_methods(node, SignedRequest, Write=write, Ask=ask)


def _serve_back(node, back):
    async def ask(envelope, _):
        call = await back.authenticate(envelope, "notes.ask", Right.ASK)
        await back.spend(call, int(call.shared))
        return Done()

    # Only the back server asks for rights, to show that it does not rely on the front.
    back.ledger.accept("notes.write", plan, Right.ENROL)
    _serve_methods(node, Envelope, Ask=ask)


@asynccontextmanager
async def serve(node):
    def crash(point):
        if (marker := node.folder / f"crash-{point}").exists():
            marker.unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    side = await (Front if node.role.is_front else Back).open(node)
    side.ledger.on_record("note", lambda *_: crash("before-commit"))
    side.ledger.watch(lambda: crash("after-commit"))
    (_serve_front if node.role.is_front else _serve_back)(node, side)
    yield
    await side.close()


def main():
    run(Role(Path(sys.argv[-1]).parent.name), AccessConfig, serve)


class Notes(Client):
    job = Job.KNN

    def request(self, notes, kind="note"):
        """Each note's front half is its text after `front:`, and its back half after `back:`."""
        front, back = (
            json.dumps([text and f"{side}:{text}" for text in notes.values()]).encode()
            for side in ("front", "back")
        )
        shared = json.dumps(list(notes)).encode()
        return self.connection.sign("notes.write", kind, shared=shared, front=front, back=back)

    async def send(self, *requests):
        method = _method(self.connection.channel.stream_unary, "Write")
        await self.connection.retry(lambda: method(iter([r.message for r in requests])))

    async def write(self, **notes):
        await self.send(self.request(notes))

    def question(self, queries):
        return self.connection.sign("notes.ask", shared=b"%d" % queries, back=b"")

    async def ask(self, question):
        await self.connection.call(_method(self.connection.channel.unary_unary, "Ask"), question)


@contextmanager
def notes_deployment(overrides=None, **options):
    from halfsight.deploy.local import local_deployment

    mains = dict.fromkeys(Job.KNN.pair, __name__)
    with (
        mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[2])),
        local_deployment([Job.KNN], dealer=False, overrides=overrides, mains=mains, **options) as d,
    ):
        yield d


@asynccontextmanager
async def member(deployment, name=None, rights=Right.ENROL, budget=0, **options):
    account = Account.generate(name or os.urandom(6).hex())
    async with Notes.connect(deployment.profile, account, **options) as client:
        await client.register(invitation(deployment, Job.KNN, rights, budget))
        yield client


def rows(deployment, role, query):
    """Look into a server's store from outside."""
    url = engine.parse_url(deployment.homes[Role(role)].database_url)
    with engine.create_engine(url).connect() as conn:
        return conn.execute(query).all()


def held(deployment, owner):
    """An account's notes in order, after checking that the two servers agree on everything."""
    query = tables.records.select().order_by(*map(sa.column, ("place", "kind", "key")))
    front, back = ([Record(*row) for row in rows(deployment, r, query)] for r in Job.KNN.pair)
    assert [record[:-1] for record in front] == [record[:-1] for record in back]
    assert [r.half.removeprefix(b"front:") for r in front] == [
        r.half.removeprefix(b"back:") for r in back
    ]
    return [
        (record.key.decode(), record.half.decode().removeprefix("front:"))
        for record in front
        if record.live and record.owner == owner
    ]


def files(deployment, role):
    """Every byte of a role's SQLite files."""
    return b"".join(path.read_bytes() for path in deployment.folder(role).glob("*.db*"))
