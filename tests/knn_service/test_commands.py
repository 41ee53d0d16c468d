"""The manual's examples as written, the command line's edges, and the estimator."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_predict
from typer.testing import CliRunner

from halfsight.cli.main import build
from halfsight.clients.account import Account
from halfsight.clients.blocking import Blocking
from halfsight.clients.knn import KnnClient
from halfsight.clients.knn.estimator import PrivateKnnClassifier
from halfsight.errors import InvalidInputError, LimitError
from halfsight.knn import plain
from tests.support.accounts import invitation
from tests.support.knn_service import OWNER, fresh_name
from tests.support.manual import run_examples


def test_the_manual_runs_as_written(deployment, tmp_path):
    """The `console` block starts servers on fixed ports, so the test's own stand in for them."""
    (tmp_path / "town").symlink_to(deployment.root)
    printed = run_examples("docs/knn.md", tmp_path)
    assert printed.count("user,label\nq1,owl\nq2,lark\n") == 2
    assert '"items": 5, "classes": ["lark", "owl"], "min_k": 5, "rows": 6}' in printed
    assert re.search(r"shop,pages,q1,owl\n.*shop,pages,q2,owl\nowl 1\n", printed)
    scores = printed.splitlines()[-1].strip("[]").split()
    assert len(scores) == 3 and min(map(float, scores)) > 0.8


@pytest.fixture
def command(deployment, tmp_path, monkeypatch):
    """Runs `halfsight knn ...` as a new account with a budget of 40, and returns the result."""
    monkeypatch.chdir(tmp_path)
    env = {"HALFSIGHT_PROFILE": str(deployment.profile_path), "HALFSIGHT_HOME": str(tmp_path)}

    def run(line, check=True):
        return CliRunner().invoke(
            build(), ["knn", *line.split()], env=env, catch_exceptions=not check
        )

    run(f"register {fresh_name()} --invitation {invitation(deployment, 'knn', OWNER, 40)}")
    return run


def test_labels_stay_text_and_files_are_updated_and_withdrawn(command):
    name = fresh_name()
    Path("likes.csv").write_text("user,item\n007,a\n7,b\nunlabelled,a\n7,rare\n")
    Path("labels.csv").write_text("user,label\n007,=SUM(A1)\n7,NA\nquiet,NA\n")
    Path("users.txt").write_text("7\nquiet\n")
    command(f"create {name} --item a --item b --labels labels.csv --min-k 1")
    enrolled = command(f"enroll {name} --likes likes.csv --labels labels.csv --json")
    assert json.loads(enrolled.stdout) == {"rows": 3, "ignored_items": 1, "skipped_users": 1}

    asked = command(f"classify {name} --queries likes.csv -k 1")
    assert asked.stdout == "user,label\n007,'=SUM(A1)\n7,NA\nunlabelled,'=SUM(A1)\n"
    assert "outside the catalogue: 1" in asked.stderr
    one = command(f"classify {name} --like a --like zzz -k 1 --json")
    assert json.loads(one.stdout) == {"label": "=SUM(A1)", "ignored_items": 1}

    Path("labels.csv").write_text("user,label\n007,NA\n")
    command(f"update {name} --likes likes.csv --labels labels.csv")
    command(f"withdraw {name} --users users.txt")
    assert command(f"classify {name} --no-likes -k 1").stdout == "NA\n"
    listed = map(json.loads, command("list --json").stdout.splitlines())
    assert [each["rows"] for each in listed if each["name"] == name] == [1]
    assert json.loads(command("status --json").stdout)["spent"] == 5
    command(f"delete {name} --yes")
    assert name not in command("list").stdout
    assert "Deleted" in command("delete-account --yes").stderr


def test_labels_that_were_paid_for_are_printed_when_the_budget_ends(command):
    name = fresh_name()
    command(f"create {name} --item a --class x --class y --min-k 1")
    command(f"enroll {name} --like a --label y")
    Path("many.csv").write_text("user,item\n" + "".join(f"q{n},a\n" for n in range(64)))
    result = command(f"classify {name} --queries many.csv -k 1", check=False)
    assert isinstance(result.exception, LimitError)
    assert result.stdout.splitlines()[1:] == [f"q{n},y" for n in range(32)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("create d --item a", "--class"),
        ("create d --class x --class y", "--item"),
        ("enroll d --label x", "--no-likes"),
        ("enroll d --like a", "--label"),
        ("enroll d --like a --label x --likes f --labels g", "either"),
        ("classify d --like a --consumer-only", "--consumer"),
        ("classify d --like a --queries f", "either"),
    ],
)
def test_options_that_do_not_fit_together_are_refused(command, line, message):
    with pytest.raises(InvalidInputError, match=message):
        command(line)


@pytest.fixture
def lab(deployment, tmp_path):
    account = Account.generate(fresh_name())
    account.save(tmp_path / "lab.json")
    with Blocking(KnnClient.connect(deployment.profile, account)) as knn:
        knn.register(invitation(deployment, "knn", OWNER, 10**6))
        yield knn


RANDOM = np.random.default_rng(0)
X, Y = RANDOM.random((40, 9)) < 0.3, RANDOM.choice([2, 10, 33], 40)


def plain_labels(train, test, k):
    classes, labels = np.unique(Y[train], return_inverse=True)
    rows, queries = ([np.flatnonzero(row).tolist() for row in X[part]] for part in (train, test))
    return classes[plain.classify(rows, labels, queries, k, len(classes))]


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csc_matrix, lambda x: pd.DataFrame(x, columns=list("abcdefghi"))]
)
def test_the_estimator_follows_the_rule_in_cross_validation_and_cleans_up(deployment, lab, form):
    before, halves = lab.datasets(), [np.arange(20), np.arange(20, 40)]
    folds = [halves[::-1], halves]
    model = PrivateKnnClassifier(deployment.profile, lab.account, n_neighbors=4)
    predicted = cross_val_predict(model, form(X), Y, cv=folds)
    assert predicted.tolist() == np.concatenate([plain_labels(*f, 4) for f in folds]).tolist()
    assert lab.datasets() == before


def test_an_estimator_with_a_named_data_set_outlives_its_process(deployment, lab):
    name, everything = fresh_name(), np.arange(40)
    model = PrivateKnnClassifier(deployment.profile_path, lab.account.path, dataset=name)
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.raises(InvalidInputError, match="row 0, column 0"):
        model.fit(X + 0.5, Y)
    saved = pickle.dumps(model.fit(X, Y))
    del model
    assert pickle.loads(saved).score(X, plain_labels(everything, everything, 5)) == 1
