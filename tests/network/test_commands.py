"""The feed's command line, and the examples in its manual."""

import json
import re
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from typer.testing import CliRunner

from halfsight.cli.main import build
from halfsight.errors import InvalidInputError, NotFoundError
from tests.support.accounts import invitation
from tests.support.manual import run_examples

PROGRAMS = Path(sys.executable).parent


class Person:
    """Someone with a device of their own."""

    def __init__(self, deployment, home):
        self.name, self.home = f"{home.name}_{uuid.uuid4().hex[:6]}", home
        ticket = invitation(deployment, "feed")
        self("register", self.name, "--profile", deployment.profile_path, "--invitation", ticket)

    def __call__(self, *words, **options):
        words = ["feed", *map(str, words), "--home", str(self.home)]
        return CliRunner().invoke(build(), words, catch_exceptions=False, **options)

    def json(self, *words):
        return [json.loads(line) for line in self(*words, "--json").stdout.splitlines()]


@pytest.fixture
def pair(deployment, tmp_path):
    ana, bo = Person(deployment, tmp_path / "ana"), Person(deployment, tmp_path / "bo")
    bo("follow", ana.name)
    assert [contact["name"] for contact in ana.json("requests")] == [bo.name]
    ana("approve", bo.name)
    return ana, bo


def test_a_whole_life(pair):
    ana, bo = pair
    fingerprint = ana.json("status")[0]["fingerprint"]
    assert bo.json("verify", ana.name, *fingerprint.split())[0]["verified"]
    first = ana("post", "-", input="two\nlines\n").stdout.strip()
    ana("post", "second")
    (newest,) = bo.json("timeline", "--newest", "-n", 1)
    (older,) = bo.json("timeline", "--newest", "--cursor", newest["next"])
    assert (newest["text"], older["text"], older["id"]) == ("second", "two\nlines", first)

    bo("repost", first[:6])
    assert bo.json("contribute") == [{"reposts": 1}]
    assert all(post["why"]["features"] for post in bo.json("timeline", "--why"))
    assert "Nothing new" in bo("timeline").stderr
    assert len(bo.json("timeline", "--again")) == 2
    bo("undo-repost", first[:6])
    bo("withdraw")
    assert not bo.json("status")[0]["contributing"]

    ana("delete", first[:6])
    assert [post["text"] for post in ana.json("posts")] == ["second"]
    ana("remove-follower", bo.name)
    assert ana.json("followers") == bo.json("following") == []
    with pytest.raises(InvalidInputError, match="--yes"):
        ana("delete-account")
    ana("delete-account", "--yes")
    with pytest.raises(NotFoundError):
        bo("follow", ana.name)


def test_escapes_and_markup_are_shown_as_text(pair):
    ana, bo = pair
    text = "\x1b[2J\x1b]0;title\x07 [bold red]loud[/] :smile: \x9b31m \u202e\rx\nana  0123456789"
    ana("post", text)
    for view in ["--why"], ["--newest"]:
        shown = bo("timeline", *view).stdout
        assert not re.search("[\x1b\x07\x9b\u202e\r]", shown)
        assert "[bold red]loud[/] :smile:" in shown
        assert "\n  | ana  0123456789" in shown
    printed = bo("timeline", "--newest", "--json").stdout
    assert printed.isascii() and json.loads(printed)["text"] == text


def test_mastodon_statuses_are_ranked(pair, tmp_path):
    def write(name, texts):
        statuses = [
            {"id": f"{name}{i}", "created_at": f"2026-01-05T09:{i:02}:00Z", "reblog": None}
            | {"account": {"acct": "eve@example.org"}, "content": f"<p>{text}</p>"}
            | {"reblogged": name == "old" and text == "chess", "favourited": False}
            for i, text in enumerate(texts)
        ]
        (tmp_path / name).write_text(json.dumps(statuses))
        return tmp_path / name

    history = write("old", ["chess", "golf", "rain", "tax", "golf"] * 10)
    ranked = pair[1].json("rank", write("new", ["golf", "chess", "rain"]), "--history", history)
    assert (len(ranked), ranked[0]["id"]) == (3, "new1")


def test_a_live_timeline_prints_posts_until_interrupted(pair):
    ana, bo = pair
    words = [PROGRAMS / "halfsight", "feed", "timeline", "--live", "--json", "--home", bo.home]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as live:
        try:
            assert b"Waiting" in live.stderr.readline()
            ana("post", "just now")
            assert json.loads(live.stdout.readline())["text"] == "just now"
        finally:
            live.send_signal(signal.SIGINT)
        assert (live.wait(20), live.stderr.read()) == (130, b"")


def test_the_manual_runs_as_written(deployment, tmp_path):
    printed = run_examples(
        "docs/feed.md",
        tmp_path,
        HALFSIGHT_HOME=tmp_path / "home",
        HALFSIGHT_PROFILE=deployment.profile_path,
        HALFSIGHT_ADMIN_KEY=deployment.root / "admin" / "feed-admin.key",
    )
    assert printed.index("A chess problem") < printed.index("More golf")
    assert printed.count("Another #chess puzzle") == 2
    assert "\nana A fine endgame tonight #chess\n" in printed
