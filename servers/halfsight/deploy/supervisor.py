"""Runs roles as child processes that cannot outlive this one."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from halfsight.deploy import janitor, probe
from halfsight.errors import ConflictError, NotFoundError, UnavailableError
from halfsight.servers.common.home import CONFIG_NAME, Home
from halfsight.wire.profile import Job, Role, split_address

_START_S = 300  # A first start compiles kernels.
_STOP_S = 30
POLL_S = 0.03
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class Supervisor:
    """Call `close` when done. If this process dies first, a janitor does the same.

    With `scratch`, a folder that the janitor also removes, logs go to files in it.
    `mains` names modules to run in place of the roles' own.
    """

    def __init__(
        self,
        scratch: Path | None = None,
        launcher: str = "halfsight.deploy.launch",
        mains: Mapping[Role, str] | None = None,
    ) -> None:
        self.homes: dict[Role, Home] = {}
        self._scratch = scratch
        self._launcher = launcher
        self._mains = mains or {}
        self._processes: dict[Role, subprocess.Popen[bytes]] = {}
        self._peaks: dict[Role, int] = {}
        command = [
            sys.executable,
            "-I",
            "-S",
            janitor.__file__,
            *([str(scratch)] if scratch else []),
        ]
        self._janitor = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)

    def adopt(self, homes: Iterable[Home]) -> None:
        for home in homes:
            if (other := self.homes.setdefault(home.role, home)) is not home:
                raise ConflictError(f"{other.folder} and {home.folder} are both for {home.role}")

    @property
    def roles(self) -> list[Role]:
        return list(self.homes)

    def folder(self, role: Role | str) -> Path:
        return self._home(role).folder

    def pid(self, role: Role | str) -> int:
        return self._processes[Role(role)].pid

    def descendants(self, role: Role | str) -> list[psutil.Process]:
        """The processes of the Ray cluster that a role has started, if it has."""
        with suppress(psutil.Error):
            if self.running(role):
                return psutil.Process(self.pid(role)).children(recursive=True)
        return []

    def log(self, role: Role | str) -> str:
        return self._log_path(role).read_text(errors="replace")

    def start(self, *roles: Role | str) -> None:
        """Start these roles, or all that are not running, and wait until they serve."""
        for _ in self.starting(*roles):
            time.sleep(POLL_S)

    def starting(self, *roles: Role | str) -> Iterator[None]:
        """`start` in steps. The caller pauses between them."""
        homes = [self._home(role) for role in roles or self.homes]
        for home in homes:
            if not self.running(home.role):
                self._spawn(home)
        deadline = time.monotonic() + _START_S
        for home in homes:
            endpoint = probe.own_endpoint(home)
            while not (self._listens(home) and probe.is_serving(home, endpoint)):
                self.check(*(home.role for home in homes))
                if time.monotonic() > deadline:
                    raise UnavailableError(f"{endpoint} did not start within {_START_S} s")
                yield

    def running(self, role: Role | str) -> bool:
        process = self._processes.get(Role(role))
        return process is not None and process.poll() is None

    def check(self, *roles: Role) -> None:
        """Raise if any of these roles, or of all, has exited."""
        for role in roles or self.homes:
            if not self.running(role):
                cause = self.log(role).strip().rpartition("\n")[2] if self._scratch else ""
                status = self._processes[role].returncode
                raise UnavailableError(f"{role} exited with status {status}. {cause}".strip())

    def stop(self, *roles: Role | str) -> None:
        """End these roles, or all, with SIGTERM: fronts first, as their calls need the others."""
        for role in sorted(map(Role, roles or self._processes), key=lambda r: not r.is_front):
            self._signal(role, signal.SIGTERM)
            self.thaw(role)
            with suppress(subprocess.TimeoutExpired):
                self._processes[role].wait(_STOP_S)
            self.kill(role)

    def kill(self, role: Role | str) -> int:
        """End a role and its workers with SIGKILL, if it still runs. Returns its exit status."""
        descendants = self.descendants(role)
        self._signal(role, signal.SIGKILL)
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        return self._processes[Role(role)].wait()

    def restart(self, role: Role | str) -> None:
        self.kill(role)
        self.start(role)

    def freeze(self, role: Role | str) -> None:
        self._signal(role, signal.SIGSTOP)

    def thaw(self, role: Role | str) -> None:
        self._signal(role, signal.SIGCONT)

    def metric(self, role: Role | str, name: str, **labels: str) -> float:
        return probe.metric(self._home(role), name, **labels)

    def peak_memory(self) -> dict[Role, int]:
        """Each role's greatest resident size in bytes. Off Linux, the greatest sampled."""
        for role in filter(self.running, self._processes):
            with suppress(psutil.Error, OSError):
                self._peaks[role] = max(self._peaks.get(role, 0), _peak_bytes(self.pid(role)))
        return dict(self._peaks)

    def close(self) -> None:
        for role in self._processes:
            self.kill(role)
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
        self._janitor.kill()
        self._janitor.communicate()

    def _home(self, role: Role | str) -> Home:
        if Role(role) not in self.homes:
            raise NotFoundError(f"this deployment has no {role}")
        return self.homes[Role(role)]

    def _log_path(self, role: Role | str) -> Path:
        return self.folder(role).with_suffix(".log")

    def _listens(self, home: Home) -> bool:
        """Whether our own child has the port, and not an earlier copy of the same role."""
        _, port = split_address(home.config.listen)
        with suppress(psutil.Error):
            sockets = psutil.Process(self.pid(home.role)).net_connections("tcp")
            return any(s.status == psutil.CONN_LISTEN and s.laddr.port == port for s in sockets)
        return False

    def _signal(self, role: Role | str, number: int) -> None:
        self.peak_memory()
        self._processes[Role(role)].send_signal(number)

    def _spawn(self, home: Home) -> None:
        main = self._mains.get(home.role, f"halfsight.servers.{home.role}.main")
        lock = next(iter(self.homes.values())).folder / CONFIG_NAME  # Any one file will do.
        command: list[str | Path] = [sys.executable, "-P", "-m", self._launcher, main, lock]
        scratch = {"TMPDIR": str(self._scratch)} if self._scratch else {}
        with ExitStack() as stack:
            log = (
                stack.enter_context(self._log_path(home.role).open("ab")) if self._scratch else None
            )
            self._processes[home.role] = subprocess.Popen(
                [*command, "--config", home.folder / CONFIG_NAME],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | _ONE_THREAD | scratch,
                process_group=self._janitor.pid,
            )
        self._keep_apart(home.role)

    def _keep_apart(self, role: Role) -> None:
        """Give Alice and Bob half of the cores each, as if they had hosts of their own.

        They compute in step and wake each other all the time, so Linux often queues both on one.
        """
        pair = Job.KNN.pair
        if sys.platform != "linux" or role not in pair or not set(pair) <= set(self.homes):
            return
        cores = sorted(os.sched_getaffinity(0))
        if middle := len(cores) // 2:
            own = cores[:middle] if role.is_front else cores[middle:]
            with suppress(OSError):  # it may have exited already, which `check` reports
                os.sched_setaffinity(self.pid(role), own)


def _peak_bytes(pid: int) -> int:
    if sys.platform != "linux":
        return psutil.Process(pid).memory_info().rss
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(peak[1]) if peak else 0


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into `SystemExit`, so that clean-up runs, unless the program handles it."""
    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    )
    if ours:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
