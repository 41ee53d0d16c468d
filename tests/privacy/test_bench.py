"""The command, on real servers and files."""

import json
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from halfsight.bench import generate
from halfsight.bench.privacy import questions, runs
from halfsight.cli.main import build
from halfsight.clients.files import write_community
from halfsight.errors import InvalidInputError


def bench(folder, *arguments):
    words = ["bench", "privacy", *map(str, arguments), "--out", str(folder / "out")]
    return CliRunner().invoke(build(), words, catch_exceptions=False)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("privacy")
    write_community(generate.community(users=40, reposts=8, topics=4), folder / "town")
    made = generate.likes(80, 40, queries=0)
    likes = [f"{user},{item}" for user, items in made.rows.items() for item in items]
    (folder / "likes.csv").write_text("\n".join(["user,item", *likes]))
    (folder / "labels.csv").write_text(
        "\n".join(["user,label", *map(",".join, made.labels.items())])
    )
    files = folder / "town", "--likes", folder / "likes.csv", "--labels", folder / "labels.csv"
    with (
        patch.multiple(runs, STEP_USERS=20, BLOCK_ROWS=40),  # two cohorts, as at full size
        patch.object(questions, "_KNOWN_AND_ASKED_POSTS", 320),
    ):
        done = bench(folder, *files, "--targets", 5, "--pairs", 3, "--noise", 1)
    assert done.exit_code == 0, done.output
    (folder / "printed.txt").write_text(done.stdout)
    tables = json.loads((folder / "out" / "privacy.json").read_text())["tables"]
    return {name: table["rows"] for name, table in tables.items()} | {"folder": folder}


def test_no_view_adds_anything_under_blind_or_knn(result):
    """Masks are not seeded, so this allows for more chance than the 95% of the report."""
    rows = result["private"]
    assert {row["server"] for row in rows} == {"sp", "ws", "alice", "bob", "dealer"}
    assert len(rows) == 15
    for row in rows:
        assert row["gain"]["value"] <= 5 * row["error"], row


def test_the_same_analyses_succeed_on_split_and_with_masks_zeroed(result):
    found = {(r["run"], r["server"], r["question"]): r["adds"] for r in result["controls"]}
    words, known = "words, by co-occurrence", "words, from known posts"
    expected = [("split", "ws", words), ("split", "ws", known), ("split", "sp", known)]
    for question in words, known:
        expected += [("blind, masks zeroed", server, question) for server in ("sp", "ws")]
    for question in "an enrolled profile's likes", "a query's likes":
        expected += [("kNN, masks zeroed", server, question) for server in ("alice", "bob")]
    assert [case for case in expected if found[case] != "yes"] == []


def test_a_lone_change_shows_in_releases_until_noise_drowns_it_and_the_model(result):
    clean, _, averaged, noisy, _, drowned = result["releases"]
    assert averaged["share"] > drowned["share"]
    assert clean["shared_map"]["value"] > noisy["shared_map"]["value"]


def test_tables_are_printed_and_plots_written(result):
    assert "of these 15 comparisons" in (result["folder"] / "printed.txt").read_text()
    names = {path.stem for path in result["folder"].glob("out/*.png")}
    assert names == {f"privacy-{name}" for name in ("feed", "knn", "releases", "noise")}


def test_unusable_input_is_refused_before_any_server_starts(tmp_path):
    write_community(generate.community(users=10), tmp_path / "town")
    for arguments, cause in [
        ([tmp_path / "town"], "at least 40 accounts that repost, and this data has 10"),
        (["--likes", "likes.csv"], "both --likes and --labels"),
        (["--noise", "nan"], "--noise must be"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            bench(tmp_path, *arguments)
