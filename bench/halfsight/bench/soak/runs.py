"""The two long runs: killing servers under load, and load alone."""

import asyncio
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from random import Random

import psutil

from halfsight.bench.soak.world import World
from halfsight.clients.progress import Progress, silent
from halfsight.deploy.local import Deployment
from halfsight.deploy.supervisor import POLL_S
from halfsight.errors import HalfsightError, UnavailableError
from halfsight.wire.profile import Role

LOSS = 0.02
_TOGETHER = 0.5  # the chance that the next kill comes before the last victim is back
_OPERATIONS_A_KILL = 10, 40
_SAMPLES = 10
_FAULT = re.compile(r'^.*"level": "(?:error|critical)".*$', re.MULTILINE)


@dataclass(frozen=True)
class Outcome:
    """Of a run that passed."""

    seconds: float
    operations: dict[str, int]
    setbacks: dict[str, int]
    """Calls that had to be sent again, by cause."""
    kills: dict[str, int] = field(default_factory=dict)
    memory: dict[int, dict[Role, int]] = field(default_factory=dict)
    """Resident bytes, by seconds since the start."""


async def kill(
    deployment: Deployment, kills: int, clients: int, seed: int, progress: Progress = silent
) -> Outcome:
    """SIGKILL random servers while clients work over links that lose messages."""
    random, killed = Random(seed), Counter[str]()
    async with World.open(deployment, clients, seed, LOSS, progress) as world:
        start = time.monotonic()
        async with world.busy(random):
            while killed.total() < kills:
                progress("Killing", killed.total(), kills)
                # Counting operations keeps the kills among work in flight, on any machine.
                due = world.done.total() + random.randint(*_OPERATIONS_A_KILL)
                while world.done.total() < due:
                    await asyncio.sleep(POLL_S)
                deployment.check()
                for role in random.sample(deployment.roles, len(deployment.roles)):
                    await asyncio.sleep(random.uniform(0, POLL_S))
                    deployment.kill(role)
                    killed[role] += 1
                    if killed.total() == kills or random.random() > _TOGETHER:
                        break
                for _ in deployment.starting():
                    await asyncio.sleep(POLL_S)
        seconds = time.monotonic() - start
        await world.audit()
    check_logs(deployment)
    return Outcome(seconds, dict(world.done), dict(world.weather.setbacks), kills=dict(killed))


async def load(
    deployment: Deployment, clients: int, seconds: int, seed: int, progress: Progress = silent
) -> Outcome:
    """Keep clients working with no pause. The only refusal allowed is "busy"."""
    memory = {}
    async with World.open(deployment, clients, seed, progress=progress) as world:
        start = time.monotonic()
        async with world.busy(Random(seed)):
            for second in range(seconds + 1):
                await asyncio.sleep(start + second - time.monotonic())
                progress("Loading", second, seconds)
                deployment.check()
                if second % -(-seconds // _SAMPLES) == 0 or second == seconds:
                    memory[second] = {
                        role: psutil.Process(deployment.pid(role)).memory_info().rss
                        for role in deployment.roles
                    }
        took = time.monotonic() - start
        await world.audit()
    check_logs(deployment)
    if outages := world.weather.setbacks["unavailable"]:
        raise UnavailableError(
            f"{outages:,} calls failed with no server down; the last: {world.weather.last_outage}"
        )
    return Outcome(took, dict(world.done), dict(world.weather.setbacks), memory=memory)


def check_logs(deployment: Deployment) -> None:
    """Raise if a server has logged a fault of its own."""
    for role in deployment.roles:
        if fault := _FAULT.search(deployment.log(role)):
            raise HalfsightError(f"{role} logged an internal error: {fault[0]}")
