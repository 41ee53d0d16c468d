"""docs/operators.md, followed as written, with each role on a host of its own."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from halfsight.servers.common.config import Config, Requests, Timeouts
from halfsight.wire.profile import Role
from tests.support.deployment import CHECKOUT
from tests.support.hosts import hosts

GUIDE = (CHECKOUT / "docs/operators.md").read_text()


def step(title):
    """(who, command) for each command of a numbered step."""
    text = re.search(rf"### \d\. {title}\n(.*?)\n##", GUIDE, re.DOTALL)[1]
    return [(who, line) for line, who in re.findall(r"^(halfsight .*?) +# (\w+)$", text, re.M)]


def test_the_three_host_guide_runs_both_jobs(tmp_path):
    with hosts([*Role, "admin", "user"], "town.example", tmp_path) as town, ExitStack() as stack:

        def follow(title):
            with ThreadPoolExecutor(2) as pool:
                return list(pool.map(lambda line: town[line[0]].run(line[1]), step(title)))

        printed = follow("Make keys")
        cards = list(tmp_path.glob("*/*/*.card.json"))
        assert len(cards) == len(printed) == 7
        for name in [*Role, "admin"]:
            (town[name].folder / "cards").mkdir()
            for card in cards:
                assert "PRIVATE" not in card.read_text()
                shutil.copy(card, town[name].folder / "cards")
        pinned = "".join(follow("Exchange cards")).splitlines()
        assert set(pinned) == {line.strip() for line in printed}

        servers = []
        for who, command in step("Start"):
            servers.append(stack.enter_context(town[who].start(command, stderr=subprocess.PIPE)))
            stack.callback(servers[-1].terminate)
        for server in servers:
            assert any(line.startswith("Serving") for line in server.stderr)
        assert "".join(follow("Check")).count("accepts our certificate") == 6

        invitations = "".join(follow("Invite people")).split()
        shutil.copy(town["admin"].folder / "profile.json", town["user"].folder)
        script = CHECKOUT / "tests/support/newcomers.py"
        seen = town["user"].run(f"python -P {script} profile.json {' '.join(invitations)}")
        assert seen.splitlines()[:2] == ["owl", "groups 1"]
        assert "chess puzzle 4" in seen


def test_the_guide_lists_every_common_setting():
    names = set(Config.model_fields)
    for section in Requests, Timeouts:
        names |= {f"{section.__name__.lower()}.{name}" for name in section.model_fields}
    listed = {name.removesuffix(".ROLE") for name in re.findall(r"`([\w.]+)`", GUIDE)}
    assert names - listed == {"version", "timeouts"}


def test_systemd_accepts_the_unit():
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    unit = CHECKOUT / "deploy/systemd/halfsight@.service"
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "halfsight@" not in result.stderr
