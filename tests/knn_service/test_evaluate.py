"""`halfsight knn evaluate`, and the public Deezer data through real servers."""

import csv
import json
import os
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from halfsight.bench.knn_evaluate import Task, enrolled
from halfsight.clients.files import read_labels, read_likes
from halfsight.clients.knn import Method
from halfsight.errors import LimitError
from tests.support.accounts import admin_of
from tests.support.knn_service import answers, expected


def evaluate(scratch, *arguments):
    (scratch / "tmp").mkdir(exist_ok=True)
    done = subprocess.run(
        [Path(sys.executable).with_name("halfsight"), "knn", "evaluate", *map(str, arguments)],
        env=os.environ | {"TMPDIR": str(scratch / "tmp")},
        capture_output=True,
        text=True,
    )
    assert not list((scratch / "tmp").iterdir())
    return done


def deezer(data, likes="likes.csv", labels="labels.csv", top_items=None):
    folder = data / "deezer"
    tables = read_likes(folder / likes), read_labels(folder / labels)
    return Task.of(*tables, read_likes(folder / "query-likes.csv"), top_items)


def test_it_prints_the_expected_file_and_its_measurements(data, tmp_path):
    folder, stats = data / "deezer", tmp_path / "stats.json"
    done = evaluate(
        tmp_path,
        *("--likes", folder / "likes.csv", "--labels", folder / "labels.csv"),
        *("--queries", folder / "query-likes.csv", "--truth", folder / "query-labels.csv"),
        *("--stats", stats),
    )
    assert done.stdout == (folder / "expected-k32.csv").read_text(), done.stderr

    truth = read_labels(folder / "query-labels.csv")
    right = sum(truth[user] == label for user, label in list(csv.reader(done.stdout.split()))[1:])
    assert f"({right:,} of 1,500)" in done.stderr
    measured = json.loads(stats.read_text())
    assert min(measured[key] for key in ("enroll_s", "batch_ms_per_query", "single_ms_median")) > 0
    assert 5 < measured["rounds"] <= 32
    assert 100_000 < measured["bytes_per_query"] <= 2_000_000
    assert measured["peak_memory_bytes"] < 2**30


async def test_every_method_gives_the_expected_labels_at_k_16(data, deployment):
    task = deezer(data)
    wanted = list(read_labels(data / "deezer/expected-k16.csv").values())
    counts = {Method.SHUFFLE_SELECT: 1500, Method.THRESHOLD_KSELECT: 100, Method.SORT_AND_SWAP: 100}
    async with enrolled(task, deployment.profile, admin_of(deployment, "knn")) as run:
        for method, count in counts.items():
            queries = islice(task.queries.values(), count)
            assert await answers(run.knn, run.dataset, queries, 16, method=method) == wanted[:count]


async def test_the_most_liked_items_of_all_users(data, deployment):
    task = deezer(data, "all-likes.csv.gz", "all-labels.csv", top_items=5000)
    assert (len(task.rows), len(task.items)) == (28_281, 5000)
    queries = [[], *islice(task.queries.values(), 9)]
    rows = [(row.likes, row.label) for row in task.rows]
    async with enrolled(task, deployment.profile, admin_of(deployment, "knn")) as run:
        labels = await answers(run.knn, run.dataset, queries, 32)
    assert labels == expected(rows, queries, 32, task.items, task.classes)


def test_rows_follow_the_label_file_and_the_catalogue_follows_the_rows():
    likes = {"unlabelled": ["z", "y"], "b": ["9", "10", "x"], "a": ["x"]}
    task = Task.of(likes, {"a": "9", "quiet": "10", "b": "9"}, {}, top_items=2)
    assert task.rows == [("a", ["x"], "9"), ("quiet", (), "10"), ("b", ["9", "10", "x"], "9")]
    assert (task.items, task.classes, task.skipped) == (["10", "x"], ["10", "9"], 1)
    with pytest.raises(LimitError, match="--top-items"):
        Task.of({"a": list(map(str, range(32_001)))}, {"a": "x", "b": "y"}, {})


def test_a_failure_is_one_message(tmp_path):
    likes, labels = tmp_path / "likes.csv", tmp_path / "labels.csv"
    likes.write_text("user,item\na,x\nb,\n")
    labels.write_text("user,label\na,p\nb,q\n")
    done = evaluate(tmp_path, "--likes", likes, "--labels", labels, "--queries", likes)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "Error: k = 32 is more than the 2 profiles in this data set\n"
