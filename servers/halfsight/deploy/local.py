"""A throwaway deployment: real servers, each its own process, on free loopback ports."""

import asyncio
import socket
import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from halfsight.deploy import setup
from halfsight.deploy.recording import RECORDING_SUFFIX, Received, read_recording
from halfsight.deploy.shaping import Relay, Shaping
from halfsight.deploy.supervisor import POLL_S, Supervisor, exit_on_sigterm
from halfsight.servers.cluster.rays import require_ray
from halfsight.servers.common.keys import load_admin_key
from halfsight.wire.profile import FeedProtocol, Job, Profile, Role

__all__ = ["Deployment", "Received", "Shaping", "Traffic", "local_deployment"]


@dataclass(frozen=True)
class Traffic:
    bytes: int
    rounds: int

    def __sub__(self, earlier: "Traffic") -> "Traffic":
        return Traffic(self.bytes - earlier.bytes, self.rounds - earlier.rounds)


class Deployment(Supervisor):
    """The running roles of a `local_deployment`, with what a client or an admin needs."""

    def __init__(self, root: Path, record: bool, mains: Mapping[Role, str]) -> None:
        super().__init__(root, f"halfsight.deploy.{'recording' if record else 'launch'}", mains)
        self.root = root
        self.profile_path = root / setup.PROFILE_NAME

    @property
    def profile(self) -> Profile:
        return Profile.load(self.profile_path)

    def admin_key(self, job: Job | str) -> Ed25519PrivateKey:
        return load_admin_key(setup.admin_key_path(self.root / setup.ADMIN_FOLDER, Job(job)))

    def view(self, role: Role | str) -> list[Received]:
        """All that a role has received, in order. Needs `record=True`."""
        return read_recording(self.folder(role).with_suffix(RECORDING_SUFFIX))

    def traffic(self, job: Job | str) -> Traffic:
        """What a job's servers have sent each other since they started, dealer included."""
        front, back = Job(job).pair
        total = (
            self.metric(front, "halfsight_link_bytes_total")
            + self.metric(back, "halfsight_link_bytes_total", peer=Role.DEALER)
            + self.metric(back, "halfsight_call_bytes_total")
        )
        return Traffic(int(total), int(self.metric(front, "halfsight_rounds_total")))


@dataclass
class local_deployment:
    """Start servers for a `with` or `async with` block, and leave nothing behind after it.

    `workers` gives each server of a pair a Ray cluster of its own with that many.
    `overrides` sets keys of roles' config files. `shaping` slows every link between servers.
    `record` keeps all that each server receives. `mains` runs other modules as some roles.
    """

    jobs: Iterable[Job | str] = tuple(Job)
    protocol: FeedProtocol | str = FeedProtocol.BLIND
    dealer: bool = True
    workers: int = 0
    overrides: setup.Overrides | None = None
    record: bool = False
    shaping: Shaping | None = None
    mains: Mapping[Role, str] = field(default_factory=dict)

    def __enter__(self) -> Deployment:
        with ExitStack() as stack:
            deployment = self._create(stack)
            deployment.start()
            self._stack = stack.pop_all()
        return deployment

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    async def __aenter__(self) -> Deployment:
        with ExitStack() as stack:
            deployment = self._create(stack)
            for _ in deployment.starting():
                await asyncio.sleep(POLL_S)
            self._stack = stack.pop_all()
        return deployment

    async def __aexit__(self, *_: object) -> None:
        self._stack.close()

    def _create(self, stack: ExitStack) -> Deployment:
        protocol = FeedProtocol(self.protocol)
        roles = setup.roles_of([Job(job) for job in self.jobs], protocol, self.dealer)
        stack.enter_context(exit_on_sigterm())
        root = Path(tempfile.mkdtemp(prefix="halfsight-"))
        deployment = stack.enter_context(closing(Deployment(root, self.record, self.mains)))
        ports = {role: (_reserve_port(stack), _reserve_port(stack)) for role in roles}
        overrides: dict[Role, dict[str, Any]] = {role: {} for role in roles}
        if self.workers:
            require_ray()
            for role in set(roles) - {Role.DEALER}:
                overrides[role]["cluster"] = {"workers": self.workers}
        for name, table in (self.overrides or {}).items():
            overrides.setdefault(Role(name), {}).update(table)
        if self.shaping:
            for role in roles:
                overrides[role]["routes"] = {
                    callee.value: stack.enter_context(
                        closing(Relay(f"127.0.0.1:{ports[callee][0]}", self.shaping))
                    ).address
                    for callee in _callees(role)
                    if callee in ports
                }
        setup.create_deployment(root, ports, protocol, overrides)
        deployment.adopt(setup.find_homes(root))
        return deployment


def _callees(role: Role) -> list[Role]:
    if role is Role.DEALER:
        return []
    return [role.job.back, Role.DEALER] if role.is_front else [Role.DEALER]


def _reserve_port(stack: ExitStack) -> int:
    """A free port. On Linux, a bound socket that never listens keeps it from being given to
    anyone else, while a server restarts too, and still lets that server listen on it."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port: int = holder.getsockname()[1]
    if sys.platform != "linux":
        holder.close()
    return port
