"""A local deployment leaves no process or file, however its owner ends."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from halfsight.deploy.local import local_deployment
from halfsight.errors import UnavailableError
from tests.support.deployment import CHECKOUT

OWNER = """
import time
from halfsight.deploy.local import local_deployment
from halfsight.wire.profile import Job
mains = dict.fromkeys(Job.KNN.pair, "tests.support.toy_pair")
with local_deployment(jobs=["knn"], dealer=False, mains=mains) as deployment:
    deployment.freeze("bob")
    print(deployment.root, flush=True)
    time.sleep(100)
"""


def living(processes):
    def lives(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(lives, processes))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_owner_leaves_nothing(tmp_path, number):
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": str(CHECKOUT)}
    with subprocess.Popen(
        [sys.executable, "-c", OWNER],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as owner:
        assert Path(owner.stdout.readline().strip()).parent == tmp_path
        children = psutil.Process(owner.pid).children()
        assert len(children) == 3
        owner.send_signal(number)
    deadline = time.monotonic() + (10 if number == signal.SIGKILL else 0)
    while (living(children) or any(tmp_path.iterdir())) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not living(children)
    assert not any(tmp_path.iterdir())


async def test_a_failed_start_gives_the_cause_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    before = psutil.Process().children()
    with pytest.raises(UnavailableError, match=r"bob exited .* lissen: unknown key"):
        async with local_deployment(jobs=["knn"], dealer=False, overrides={"bob": {"lissen": 1}}):
            pass
    assert set(psutil.Process().children()) <= set(before)
    assert not any(tmp_path.iterdir())
