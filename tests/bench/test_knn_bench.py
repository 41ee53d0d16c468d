"""`halfsight bench knn`."""

import csv

import pytest

from halfsight.bench import generate, knn_report
from halfsight.bench.knn_bench import Data, Plan, Result, _published, sizes_for
from halfsight.bench.report import Kind, Spread
from halfsight.clients.account import Account
from halfsight.clients.admin import AdminClient
from halfsight.clients.blocking import Blocking
from halfsight.clients.knn import KnnClient
from halfsight.deploy import setup
from halfsight.deploy.local import local_deployment
from halfsight.errors import InvalidInputError
from halfsight.wire.profile import Job

PEER = """echo '{"single_ms_median": {n}{k}, "exact": 7, "of": 8}'"""


def test_generated_data_gives_every_figure_and_ratios_from_the_same_run(bench, tmp_path):
    text, tables = bench(
        *("knn", "-n", 40, "-k", 3, "-k", 5, "--method", "shuffle-select", "--repeats", 3),
        *("--stream-seconds", 0.1, "--peer-command", PEER, "--peer-command", "false"),
    )
    assert "generated" in text
    assert "peer 1 (own data)" in text
    assert "peer 2 exited with status 1" in text
    for k, ratios in zip((3, 5), tables["ratios"], strict=True):
        rows = {row["system"]: row for row in tables["time"] if row["k"] == k}
        ours, theirs = rows["shuffle-select"], rows["scikit-learn"]
        assert ours["exact"] == ours["queries"] > 0
        assert min(ours[key] for key in ("rounds", "bytes", "peak_memory_bytes")) > 0
        assert ("accuracy" in ours, "partial_accuracy" in ours) == (False, True)
        assert rows["peer 1"]["single_s"] == int(f"40{k}") / 1000
        assert ratios["peer 1"] == rows["peer 1"]["single_s"] / ours["single_s"]["value"]
        assert ratios["scikit-learn stream"] == theirs["stream_s"] / ours["stream_s"]
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {
        "knn-time.png",
        "knn-stream.png",
    }


@pytest.fixture(scope="module")
def running():
    with local_deployment([Job.KNN]) as deployment:
        yield deployment


def test_files_on_a_running_deployment_leave_nothing_there(running, bench, tmp_path):
    made, files = generate.likes(12, 30, queries=3), []
    for name, header, rows in [
        ("likes", "item", [(user, item) for user in made.rows for item in made.rows[user]]),
        ("labels", "label", made.labels.items()),
        ("queries", "item", [(user, item) for user in made.queries for item in made.queries[user]]),
    ]:
        with (tmp_path / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("user", header), *rows])
        files += [f"--{name}", file.name]
    key = setup.admin_key_path(running.root / setup.ADMIN_FOLDER, Job.KNN)
    text, tables = bench(
        *("knn", *files, "-k", 3, "--repeats", 1, "--one-row", "--stream-seconds", "inf"),
        *("--profile", running.profile_path, "--admin-key", key),
    )
    assert "generated" not in text
    assert "cost" not in tables
    assert {r["system"]: r["exact"] for r in tables["time"] if r["kind"] == Kind.OURS} == {
        "shuffle-select": 3,
        "threshold-kselect": 3,
        "sort-and-swap": 3,
        "sort-and-swap-by-row": 1,
    }
    admin = Account.admin(running.admin_key(Job.KNN))
    with Blocking(KnnClient.connect(running.profile, admin)) as knn:
        assert knn.datasets() == []
    with Blocking(AdminClient.connect(running.profile, admin, job=Job.KNN)) as client:
        assert not client.accounts()


def test_published_times_are_marked_and_kept_out_of_the_ratios():
    ours = Result(500, 16, "sort-and-swap", Kind.OURS, Spread.of([0.5]))
    peer = Result(500, 16, "peer", Kind.PEER, 2.0)
    results = [ours, peer, *_published(500, 16)]
    time, *_, ratios = knn_report.report(Data.generated(5), Plan(), results, "here").tables
    assert ["500", "16", "sort-and-swap (published)", "19.8 min"] in time.shown()[1]
    assert ratios.rows == [{"n": 500, "k": 16, "label": "sort-and-swap", "peer": 4.0}]


def test_the_default_sizes_stop_where_the_data_does():
    assert [sizes_for(rows) for rows in (70, 6000, 9000)] == [
        [70],
        [500, 5000, 6000],
        [500, 5000, 8000],
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("-n", 10, "-k", 11), "k = 11"),
        (("--likes", "likes.csv"), "--labels"),
        (("--profile", "profile.json"), "--admin-key"),
        (("--profile", "p", "--admin-key", "k", "--no-dealer"), "running deployment"),
    ],
)
def test_bad_options_are_refused_before_any_work(bench, tmp_path, arguments, cause):
    with pytest.raises(InvalidInputError, match=cause):
        bench("knn", *arguments)
    assert not (tmp_path / "out").exists()
