"""Every key of the kNN servers is replaced, by the guide's steps, under a live data set."""

import pytest
from typer.testing import CliRunner

from halfsight.cli.operate import app
from halfsight.clients.account import Account
from halfsight.clients.knn import KnnClient
from halfsight.deploy.local import local_deployment
from halfsight.errors import AuthenticationError
from halfsight.wire.profile import Profile
from halfsight.wire.rights import Right
from tests.support.accounts import invitation


def halfsight(*arguments):
    assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0


def restart(deployment):
    deployment.stop()
    deployment.start()


async def test_all_keys_change_and_the_data_stays():
    account = Account.generate("ada")

    async def ask(profile):
        async with KnnClient.connect(profile, account) as knn:
            return await knn.classify("pages", likes={"Jazz"}, k=1)

    async with local_deployment(jobs=["knn"]) as town:
        old = town.profile
        async with KnnClient.connect(old, account) as knn:
            rights = Right.ADMIN | Right.ENROL | Right.BULK | Right.ASK
            await knn.register(invitation(town, "knn", rights, budget=10))
            await knn.create("pages", items=["Chess", "Jazz"], classes=["lark", "owl"], min_k=1)
            await knn.enroll_many("pages", [("a", {"Chess"}, "lark"), ("b", {"Jazz"}, "owl")])

        changes = [("root", role) for role in town.roles] + [("envelope-key", "bob")]
        for what, role in [*changes, ("certificate", "alice")]:
            halfsight("rotate", what, town.folder(role))
        restart(town)
        assert await ask(old) == "owl"

        cards = list(town.root.glob("*/*.card.json"))
        for role in town.roles:
            halfsight("trust", town.folder(role), *cards, "--replace")
        halfsight("make-profile", *cards, "--output", town.profile_path)
        new = town.profile
        assert await ask(new) == "owl"

        for what, role in changes:
            halfsight("retire", what, town.folder(role))
        restart(town)
        assert await ask(new) == "owl"
        stale = new.knn.model_copy(update={"back_keys": old.knn.back_keys})
        with pytest.raises(AuthenticationError, match="current client profile"):
            await ask(Profile(jobs=(stale,)))
        assert not any(town.root.glob("*/keys/root-1.pem"))
