"""Figures, tables, plots and peer commands."""

import asyncio
import json
import shlex
import sys

import psutil
import pytest
from matplotlib.image import imread

from halfsight.bench import plots
from halfsight.bench.peers import Peer, PeerError
from halfsight.bench.report import Column, Dot, Dots, Lines, Report, Spread, Table, seconds, size
from halfsight.errors import InvalidInputError


@pytest.mark.parametrize(
    ("unit", "value", "shown"),
    [
        (seconds, 0, "0"),
        (seconds, 0.000_42, "420 µs"),
        (seconds, 0.012_34, "12.3 ms"),
        (seconds, 10, "10 s"),
        (seconds, 27_240.6, "454 min"),
        (size, 8, "8 B"),
        (size, 1_900_000, "1.9 MB"),
        (seconds, Spread.of([0.013, 0.011, 0.5]), "13 ms (11 to 500)"),
        (seconds, Spread.of([0.9, 1.2, 1.5]), "1.2 s (900 ms to 1.5 s)"),
        (seconds, Spread.of([2]), "2 s"),
        (seconds, "not installed", "not installed"),
    ],
)
def test_figures_are_shown_in_a_fitting_unit(unit, value, shown):
    assert Column("key", "Heading", unit).show(value) == shown


def test_json_keeps_raw_figures_and_the_table_drops_empty_columns():
    columns = [Column("a", "A", seconds), Column("b", "B", size)]
    table = Table("t", "Title", columns, [{"a": Spread(2, 1, 3), "extra": 7}, {"b": None}])
    assert table.shown() == (["A"], [["2 s (1 to 3)"], [""]])
    saved = json.loads(json.dumps(Report("x", "generated", {}, [table]).as_json()))
    assert saved["tables"]["t"]["rows"][0] == {"a": {"value": 2, "low": 1, "high": 3}, "extra": 7}


def test_each_chart_becomes_a_picture_whatever_the_files_are_called(tmp_path):
    charts = [
        Dots("dots", "Dots", "Time", seconds, {"": [Dot("a", Spread(2, 1, 3))]}, log=True),
        Lines("lines", "Lines", "x", "y", {"a": [(1, 2), (2, Spread(2, 1, 3))]}),
    ]
    paths = plots.save(Report("x", r"$\likes$.csv", {}, [], charts), tmp_path)
    assert [path.name for path in paths] == ["x-dots.png", "x-lines.png"]
    assert all(imread(path).std() > 0 for path in paths)


def python(code, *arguments):
    return Peer.all_of([shlex.join([sys.executable, "-c", code, *arguments])])[0]


async def test_a_peer_gets_its_values_as_single_words():
    peer = python(
        "import sys; print('noise'); print('{\"size\": %d}' % len(sys.argv[1]))", "{data}"
    )
    assert await peer.run("size", data="a b; $(c)") == {"size": 9}


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import sys; sys.exit('no such thing')", "status 1: no such thing"),
        ("print('hello')", "not JSON with map"),
        ("print('[1]')", "not JSON with map"),
        ("print('{\"map\": NaN}')", "not JSON with map"),
    ],
)
async def test_a_peer_that_gives_no_figures_is_named(code, cause):
    with pytest.raises(PeerError, match=cause):
        await python(code).run("map")


@pytest.mark.parametrize("command", ["", "no-such-program-anywhere", "echo 'open"])
def test_a_bad_peer_command_is_refused_before_any_work(command):
    with pytest.raises(InvalidInputError, match="--peer-command"):
        Peer.all_of([command])


async def test_an_interrupted_peer_is_ended():
    before = set(psutil.Process().children())
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(python("import time; time.sleep(60)").run(), 0.2)
    assert set(psutil.Process().children()) <= before
