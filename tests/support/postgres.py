"""Throwaway databases of both kinds. Import the fixtures into a conftest.py to use them."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import pytest


class Postgres:
    """A real server that listens only on a socket in its own folder."""

    def __init__(self, folder):
        self.folder = folder

    def connect(self):
        return psycopg.connect(
            host=str(self.folder), user="test", dbname="postgres", autocommit=True
        )

    def new_url(self):
        name = f"db_{uuid.uuid4().hex}"
        with self.connect() as conn:
            conn.execute(f"CREATE DATABASE {name}")
        return f"postgresql://test@/{name}?host={self.folder}"


def _programs():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if found[0]:
        return Path(found[0]).resolve().parent
    reason = "PostgreSQL is not installed; on Debian, `apt-get install postgresql`"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture(scope="session")
def postgres():
    programs = _programs()
    # Each database is hundreds of files, which a disk is slow to make and remove.
    memory = Path("/dev/shm")
    roomy = memory.is_dir() and shutil.disk_usage(memory).free > 2**31
    with tempfile.TemporaryDirectory(prefix="halfsight-", dir=memory if roomy else None) as folder:
        # PostgreSQL refuses to run as root.
        how = {"user": "nobody"} if os.geteuid() == 0 else {}
        if how:
            shutil.chown(folder, "nobody")
        how |= {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        options = ["--auth=trust", "--username=test", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run([programs / "initdb", *options, "data"], check=True, **how)
        command = [programs / "postgres", "-D", "data", "-k", folder, "-h", "", "-F"]
        with subprocess.Popen(command, **how) as process:
            try:
                yield _once_up(Postgres(Path(folder)), process)
            finally:
                process.send_signal(signal.SIGQUIT)


def _once_up(server, process):
    while process.poll() is None:
        try:
            server.connect().close()
            return server
        except psycopg.OperationalError:
            time.sleep(0.05)
    raise RuntimeError("PostgreSQL did not start")


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").new_url()
