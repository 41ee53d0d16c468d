"""The ledger's promises, on real processes over both databases."""

import asyncio
import os
from unittest import mock

import pytest

from halfsight.clients.admin import AdminClient
from halfsight.errors import (
    AuthenticationError,
    ConflictError,
    DeniedError,
    InvalidInputError,
    LimitError,
    ProtocolError,
    StorageError,
    UnavailableError,
)
from halfsight.servers.common import backups, tables
from halfsight.servers.common.home import Home
from halfsight.wire.profile import Job, Role
from halfsight.wire.rights import Right
from tests.support.accounts import admin_of
from tests.support.notes import Notes, files, held, member, notes_deployment, rows
from tests.support.replicas import replica_of, through


@pytest.fixture(scope="module")
def sqlite_pair():
    with notes_deployment() as deployment:
        yield deployment


@pytest.fixture(scope="module")
def postgresql_pair(postgres):
    overrides = {role: {"database": postgres.new_url()} for role in Job.KNN.pair}
    with notes_deployment(overrides) as deployment:
        yield deployment


@pytest.fixture(params=["sqlite", "postgresql"])
def pair(request):
    return request.getfixturevalue(f"{request.param}_pair")


only_sqlite = pytest.mark.parametrize("pair", ["sqlite"], indirect=True)


async def notes_of(pair, user):
    await user.write(probe=None)  # any write settles what was in doubt
    return held(pair, (await user.status()).id)


async def test_an_update_keeps_its_place_and_a_return_goes_last(pair):
    async with member(pair) as user:
        await user.write(c="1", a="2", b="3")
        await user.write(c="4", a=None)
        await user.write(d="5", a="6")
        assert await notes_of(pair, user) == [("c", "4"), ("b", "3"), ("d", "5"), ("a", "6")]


async def test_a_whole_kind_goes_at_once(pair):
    async with member(pair) as user:
        await user.send(user.request({"x": "1", "y": "2"}, "old"), user.request({"z": "3"}, "kept"))
        clear = user.connection.sign("notes.write", "old", back=b"")
        await user.send(clear, user.request({"y": "4"}, "old"))
        assert await notes_of(pair, user) == [("z", "3"), ("y", "4")]


async def test_a_retry_is_applied_once_and_a_reused_id_is_refused(pair):
    async with member(pair) as user:
        with mock.patch("os.urandom", return_value=os.urandom(16)):
            first, same_id = user.request({"once": "1"}), user.request({"once": "other"})
        await asyncio.gather(user.send(first), user.send(first))
        await user.write(once="2")
        await user.send(first)
        with pytest.raises(ConflictError, match="request id"):
            await user.send(same_id)
        assert await notes_of(pair, user) == [("once", "2")]


@pytest.mark.parametrize(
    ("back", "error"), [(b"refuse", InvalidInputError), (b"[null]", ProtocolError)]
)
async def test_a_refusal_by_the_back_undoes_the_whole_write(pair, back, error):
    async with member(pair) as user:
        await user.write(kept="old")
        bad = user.connection.sign(
            "notes.write", "note", shared=b'["n"]', front=b'["1"]', back=back
        )
        for _ in range(2):
            with pytest.raises(error):
                await user.send(user.request({"kept": "new"}), bad)
        assert rows(pair, "alice", tables.pending.select()) == []
        assert await notes_of(pair, user) == [("kept", "old")]


async def test_concurrent_writes_all_land(pair):
    async with member(pair) as user:
        await asyncio.gather(*(user.write(**{f"many{n}": str(n)}) for n in range(20)))
        assert dict(await notes_of(pair, user)) == {f"many{n}": str(n) for n in range(20)}


@only_sqlite
async def test_deleted_and_replaced_halves_leave_the_files(pair):
    async with member(pair) as user:
        await user.write(short="secret-one", long="secret-two" * 3000, third="secret-three")
        assert all(b"secret-one" in files(pair, role) for role in Job.KNN.pair)
        await user.write(short="new", long=None)
        assert not any(b"secret-o" in files(pair, role) for role in Job.KNN.pair)
        await user.delete_account()
        assert not any(b"secret-" in files(pair, role) for role in Job.KNN.pair)
        assert user.account.name.encode() not in files(pair, "alice")


@pytest.mark.parametrize(
    ("pair", "role", "point", "applied"),
    [
        ("sqlite", "bob", "before-commit", False),
        ("sqlite", "bob", "after-commit", True),
        ("sqlite", "alice", "before-commit", True),
        ("sqlite", "alice", "after-commit", True),
        ("postgresql", "alice", "before-commit", True),
    ],
    indirect=["pair"],
)
async def test_a_kill_leaves_a_write_whole_or_absent(pair, role, point, applied):
    async with member(pair, retry_s=0) as user:
        one, two = f"{role}-{point}-1", f"{role}-{point}-2"
        await user.write(**{one: "old"})
        request = user.request({one: "new", two: "new"})
        (pair.folder(role) / f"crash-{point}").touch()
        with pytest.raises(UnavailableError, match=role):
            await user.send(request)
        pair.restart(role)
        user.connection.retry_s = 10
        both = [(one, "new"), (two, "new")]
        assert await notes_of(pair, user) == (both if applied else [(one, "old")])
        await user.send(request)
        assert await notes_of(pair, user) == both
        assert (await user.status()).lost == []


@pytest.mark.parametrize("role", Job.KNN.pair)
async def test_a_restored_server_is_reconciled_before_it_answers(pair, role, tmp_path):
    home = pair.homes[role]
    admin = AdminClient.connect(pair.profile, admin_of(pair, Job.KNN), job=Job.KNN)
    async with (
        admin as admin,
        member(pair, rights=Right.ENROL | Right.ASK, budget=10) as user,
        member(pair) as revoked,
        member(pair) as leaver,
    ):
        kept, deleted, changed, new = (f"{role}-{n}" for n in range(4))
        await user.write(**{kept: "1", deleted: "2", changed: "3"})
        await user.ask(user.question(2))
        backups.backup(home, tmp_path / "backup")

        replayed = user.request({changed: "4", new: "5"})
        await user.send(replayed)
        await user.send(user.request({f"{role}-bulk{n}": "x" for n in range(6000)}))
        await user.write(**{deleted: None})
        await user.ask(user.question(5))
        await admin.revoke(revoked.account.name)
        await leaver.delete_account()
        async with member(pair) as newcomer:
            pair.kill(role)
            backups.restore(home, tmp_path / "backup", replace=True)
            pair.start(role)
            newcomer.connection.retry_s = 20
            await newcomer.write(**{f"{role}-late": "6"})
            assert (await newcomer.status()).name == newcomer.account.name

        status = await user.status()
        assert held(pair, status.id) == [(kept, "1")]
        assert status.lost_count == 6002
        assert {("note", changed.encode()), ("note", new.encode())} <= set(status.lost)
        spent = tables.spending.select().where(tables.spending.c.account == status.id)
        assert [rows(pair, side, spent) for side in Job.KNN.pair] == [[(status.id, 7)]] * 2
        with pytest.raises(LimitError, match="has 3 left"):
            await user.ask(user.question(4))
        with pytest.raises(DeniedError, match="revoked"):
            await revoked.status()
        with pytest.raises(AuthenticationError):
            await leaver.status()
        if role is Role.ALICE:
            with pytest.raises(ConflictError, match="before a restore"):
                await user.send(replayed)

        await user.write(**{changed: "again"})
        assert (await user.status()).lost_count == 6001
        await user.delete_account()


async def test_an_empty_store_is_refused_and_a_moved_one_serves(postgres):
    with notes_deployment() as pair:
        async with member(pair, retry_s=20) as user:
            await user.write(moved="1")
            pair.kill("bob")
            (bob := pair.folder("bob")).joinpath("aside").mkdir()
            for path in list(bob.glob("bob.db*")):
                path.rename(bob / "aside" / path.name)
            pair.start("bob")
            with pytest.raises(StorageError, match="bob's store is empty"):
                await user.write(other="2")

            with pytest.raises(StorageError, match="stop it first"):
                backups.move(pair.homes[Role.ALICE], postgres.new_url())
            pair.kill("alice")
            pair.kill("bob")
            for path in list(bob.glob("bob.db*")):
                path.unlink()
            for path in list((bob / "aside").iterdir()):
                path.rename(bob / path.name)
            for role in Job.KNN.pair:
                backups.move(pair.homes[role], url := postgres.new_url())
                pair.homes[role] = Home.open(pair.folder(role))
                assert pair.homes[role].database_url == url
            pair.start()
            await user.write(after="3")
            assert await notes_of(pair, user) == [("moved", "1"), ("after", "3")]


@pytest.mark.parametrize("pair", ["postgresql"], indirect=True)
async def test_a_replica_finishes_the_write_of_one_that_died(pair, tmp_path):
    mains = {Role.ALICE: "tests.support.notes"}
    with replica_of(pair, "alice", tmp_path, mains=mains) as (replica, address):
        profile, folder = through(pair.profile.knn, address), replica.folder("alice")
        async with member(pair) as one, Notes.connect(profile, one.account, retry_s=0) as two:
            notes = {f"replicas{n}": str(n) for n in range(10)}
            writes = zip([one, two] * 5, notes.items(), strict=True)
            await asyncio.gather(*(user.write(**{key: text}) for user, (key, text) in writes))
            (folder / "crash-before-commit").touch()
            with pytest.raises(UnavailableError):
                await two.write(orphan="1")
            assert dict(await notes_of(pair, one)) == notes | {"orphan": "1"}
