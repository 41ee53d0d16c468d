"""Registration, rights, budgets and limits, on a real pair."""

import asyncio
import json
import time
from itertools import islice
from unittest import mock

import pytest
from typer.testing import CliRunner

from halfsight.cli.main import build
from halfsight.clients.account import Account
from halfsight.clients.admin import AdminClient, invite
from halfsight.clients.blocking import Blocking
from halfsight.clients.connection import Connection
from halfsight.deploy.setup import ADMIN_FOLDER, admin_key_path
from halfsight.errors import (
    AuthenticationError,
    BusyError,
    ConflictError,
    DeniedError,
    IntegrityError,
    InvalidInputError,
    LimitError,
    NotFoundError,
)
from halfsight.servers.common.limits import Gate
from halfsight.wire.profile import FeedProtocol, Job
from halfsight.wire.rights import Right
from tests.support.accounts import admin_of, invitation
from tests.support.notes import Notes, files, held, member, notes_deployment


@pytest.fixture(scope="module")
def pair():
    with notes_deployment() as deployment:
        yield deployment


@pytest.fixture
async def admin(pair):
    async with AdminClient.connect(pair.profile, admin_of(pair, "knn"), job="knn") as client:
        yield client


def stranger(client, name):
    own = client.connection
    return Notes(Connection(own.profile, Account.generate(name), own.server))


async def test_an_invitation_admits_one_account_under_a_free_name(pair, admin):
    first, second = invitation(pair, "knn", Right.ASK, 3), invitation(pair, "knn")
    ada = stranger(admin, "ada-lovelace")
    with pytest.raises(AuthenticationError, match="never registered"):
        await ada.status()
    with pytest.raises(DeniedError, match="by invitation"):
        await ada.register()
    await ada.register(first)
    await ada.register(first)
    status = await ada.status()
    assert (status.name, status.rights, status.budget) == ("ada-lovelace", Right.ASK, 3)
    assert (await admin.lookup("ada-lovelace")).keys == ada.account.keys.public
    assert b"ada-lovelace" not in files(pair, "bob")

    with pytest.raises(DeniedError, match="has been used"):
        await stranger(admin, "bea").register(first)
    with pytest.raises(ConflictError, match="is taken"):
        await stranger(admin, "ada-lovelace").register(second)
    await stranger(admin, "bea").register(second)


async def test_an_expired_or_self_made_invitation_is_refused(pair, admin):
    with mock.patch("time.time", return_value=time.time() - 8 * 86400):
        expired = invitation(pair, "knn")
    with pytest.raises(DeniedError, match="expired"):
        await stranger(admin, "late").register(expired)
    user = stranger(admin, "forger")
    own = pair.profile.knn.model_copy(update={"admin_key": user.account.keys.public.signing})
    forged = invite(pair.profile.model_copy(update={"jobs": (own,)}), user.account, "knn")
    with pytest.raises(DeniedError, match="not from this deployment's knn admin"):
        await user.register(forged)


async def test_the_back_checks_rights_itself_and_the_admin_changes_them(pair, admin):
    async with member(pair, rights=Right.NONE, budget=5) as user:
        with pytest.raises(DeniedError, match="enrol right"):
            await user.write(rights="1")
        with pytest.raises(DeniedError, match="ask right"):
            await user.ask(user.question(1))
        await admin.set_rights(user.account.name, Right.ENROL | Right.ASK)
        await user.write(rights="1")
        await user.ask(user.question(1))


async def test_the_admin_right_manages_accounts_but_gives_no_rights(pair):
    async with member(pair, rights=Right.ADMIN) as deputy, member(pair) as user:
        name, target = user.account.name, (await user.status()).id
        with pytest.raises(DeniedError, match="admin right"):
            await AdminClient(user.connection).accounts()
        for method, purpose in (("Revoke", "account.revoke"), ("Delete", "account.delete")):
            request = user.connection.sign(purpose, shared=target, back=b"")
            with pytest.raises(DeniedError, match="admin right"):
                await user.connection.call(getattr(user._accounts, method), request)
        deputy = AdminClient(deputy.connection)
        with pytest.raises(DeniedError, match="admin key"):
            await deputy.set_rights(name, Right.BULK)
        await deputy.revoke(name)
        for call in (user.status(), user.write(revoked="1"), user.delete_account()):
            with pytest.raises(DeniedError, match="revoked"):
                await call
        assert [a.revoked for a in await deputy.accounts() if a.name == name] == [True]
        await deputy.remove(name)
        with pytest.raises(NotFoundError):
            await deputy.lookup(name)


async def test_a_request_serves_one_purpose(pair):
    async with member(pair) as user:
        request = user.connection.sign("account.status", back=b"")
        with pytest.raises(AuthenticationError, match=r"not signed for account\.delete"):
            await user.connection.call(user._accounts.Delete, request)


async def test_a_budget_covers_retries_but_not_endless_replays(pair, admin):
    async with member(pair, rights=Right.ASK, budget=5) as user:
        question = user.question(2)
        spent = []
        for _ in range(6):
            await user.ask(question)
            spent.append((await user.status()).spent)
        assert spent == [2, 2, 2, 4, 4, 4]
        with pytest.raises(LimitError, match="budget of 5 queries has 1 left"):
            await user.ask(question)

        await admin.set_rights(user.account.name, Right.ASK | Right.ENROL, 6)
        await user.ask(question := user.question(1))
        await user.write(probe="changes the answer")
        await user.ask(question)
        assert (await user.status()).spent == 6


async def test_a_reset_moves_the_account_to_new_keys(pair, admin):
    async with member(pair) as old:
        await old.write(reset="kept")
        name, account = old.account.name, (await old.status()).id
        superseded, current = await admin.reset_keys(name), await admin.reset_keys(name)
        with pytest.raises(DeniedError, match="revoked"):
            await old.status()
        new = stranger(admin, name)
        with pytest.raises(DeniedError, match="has changed since"):
            await new.register(superseded)
        with pytest.raises(InvalidInputError, match=name):
            await stranger(admin, "someone-else").register(current)
        await new.register(current)
        assert (await new.status()).id == account
        assert (await admin.lookup(name)).keys == new.account.keys.public
        assert held(pair, account) == [("reset", "kept")]
        with pytest.raises(AuthenticationError):
            await old.status()


async def test_deleting_an_account_can_be_retried_and_frees_its_name(pair):
    async with member(pair, "leaver") as user:
        await user.write(leaver="1")
        account = (await user.status()).id
        request = user.connection.sign("account.delete", back=b"")
        for _ in range(2):
            await user.connection.call(user._accounts.Delete, request)
        assert held(pair, account) == []
    async with member(pair, "leaver") as heir:
        assert (await heir.status()).id != account


async def test_an_account_refuses_another_protocol(pair):
    profile = pair.profile.knn.model_copy(update={"protocol": FeedProtocol.BLIND})
    async with Notes.connect(profile, account := Account.generate("pinned")) as user:
        await user.register(invitation(pair, "knn"))
    with pytest.raises(IntegrityError, match="announces split"):
        async with Notes.connect(profile.model_copy(update={"protocol": "split"}), account):
            pass


async def test_open_registration_and_the_limits():
    access = {"registration": "open", "calls_per_second": 0.5, "max_waiting_writes": 2}
    with notes_deployment({role: {"access": access} for role in Job.KNN.pair}) as pair:
        async with Notes.connect(pair.profile, Account.generate("ada"), retry_s=0) as user:
            await user.register()
            assert (await user.status()).rights == Right.ENROL
            with pytest.raises(BusyError, match=r"0\.5 calls from one key a second"):
                for _ in range(50):
                    await user.status()

            others = [user.as_account(Account.generate(f"user{n}")) for n in range(6)]
            pair.freeze("bob")
            tasks = [asyncio.create_task(other.register()) for other in others]
            for refusal in islice(asyncio.as_completed(tasks), 4):
                with pytest.raises(BusyError, match="2 waiting writes"):
                    await refusal
            pair.thaw("bob")
            assert (await asyncio.gather(*tasks, return_exceptions=True)).count(None) == 2


def test_a_gate_frees_what_a_failed_job_held():
    gate = Gate("bytes", 10)
    with pytest.raises(BusyError, match="limit of 10 bytes"), gate.enter(6), gate.enter(5):
        pass
    with gate.enter(10):
        pass


async def test_a_blocking_client_works_inside_a_running_loop(pair):
    with Blocking(Notes.connect(pair.profile, Account.generate("blocking"))) as user:
        user.register(invitation(pair, "knn"))
        assert user.status().name == user.account.name
        with pytest.raises(AuthenticationError):
            user.as_account(Account.generate("unknown")).status()
    with pytest.raises(InvalidInputError, match="closed"):
        user.status()


def test_the_admins_commands(pair, tmp_path):
    key = admin_key_path(pair.root / ADMIN_FOLDER, Job.KNN)
    env = {"HALFSIGHT_PROFILE": str(pair.profile_path), "HALFSIGHT_ADMIN_KEY": str(key)}

    def halfsight(*words):
        return CliRunner().invoke(build(), words, env=env, catch_exceptions=False).stdout

    def listed():
        lines = halfsight("admin", "accounts", "--json").splitlines()
        rows = [row for row in map(json.loads, lines) if row["name"] == "cli"]
        return [(row["rights"], row["budget"], row["revoked"]) for row in rows]

    def register(invitation):
        with Blocking(Notes.connect(pair.profile, Account.generate("cli"))) as user:
            user.register(invitation)

    register(halfsight("admin", "invite", "--rights", "enrol,ask", "--budget", "9"))
    halfsight("admin", "grant", "cli", "--budget", "12")
    halfsight("admin", "revoke", "cli")
    assert listed() == [(["enrol", "ask"], 12, True)]
    register(halfsight("admin", "reset-keys", "cli"))
    assert listed() == [(["enrol", "ask"], 12, False)]
    halfsight("admin", "remove", "cli", "--yes")
    assert listed() == []
    halfsight("backup", str(pair.folder("bob")), str(tmp_path / "bob"))
    assert (tmp_path / "bob").read_bytes().startswith(b"SQLite")
