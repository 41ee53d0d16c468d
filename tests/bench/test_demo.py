"""`halfsight demo`, as a user starts and interrupts it."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil

from halfsight.bench.holdings import words_found


def start(scratch):
    return subprocess.Popen(
        [Path(sys.executable).with_name("halfsight"), "demo"],
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def children_once_in_use(demo, scratch):
    """Its processes, once a user's device has been made, which is after all servers are up."""
    while not any(scratch.glob("*/devices")):
        assert demo.poll() is None, demo.stderr.read()
        time.sleep(0.05)
    children = psutil.Process(demo.pid).children(recursive=True)
    roles = re.findall(r"servers\.(\w+)\.main", str([child.cmdline() for child in children]))
    assert sorted(roles) == ["alice", "bob", "dealer", "sp", "ws"]
    return children


def test_it_shows_both_jobs_and_the_stores_and_leaves_nothing(tmp_path):
    with start(tmp_path) as demo:
        children = children_once_in_use(demo, tmp_path)
        text, errors = demo.communicate()
    assert demo.returncode == 0, errors
    assert "A generated community" in text
    newest, ranked = text.split("Newest first")[1].split("Ranked, on the device")
    assert ranked.count("* user") >= 4 > newest.count("* user")
    assert re.search(r"chess, in .*\n.* in the clear gives: chess", text)
    assert re.search(r"together give the profile:\n +baking, ", text)
    assert "finds none." in text
    assert max(map(len, text.splitlines())) <= 80
    assert not any(child.is_running() for child in children)
    assert not any(tmp_path.iterdir())


def test_ctrl_c_leaves_nothing(tmp_path):
    with start(tmp_path) as demo:
        children = children_once_in_use(demo, tmp_path)
        os.killpg(demo.pid, signal.SIGINT)  # as a terminal does
        text, errors = demo.communicate()
    assert (demo.returncode, text) == (130, "")
    assert "Traceback" not in errors
    assert not any(child.is_running() for child in children)
    assert not any(tmp_path.iterdir())


def test_the_search_of_a_server_finds_what_is_there(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "sp.db-wal").write_bytes(b"\0sourdough\xff")
    server = SimpleNamespace(folder=lambda _: tmp_path, log=lambda _: "a gambit")
    found = words_found(server, "sp", ["sourdough", "gambit", "nebula"])
    assert found == {"sourdough", "gambit"}
