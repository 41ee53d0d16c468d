"""Running another system's benchmark, which prints its figures as one line of JSON."""

import asyncio
import json
import math
import os
import shlex
import shutil
import signal
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from subprocess import DEVNULL, PIPE
from typing import Self

from halfsight.errors import InvalidInputError


class PeerError(InvalidInputError):
    """The command failed, or did not print what was asked of it."""


@dataclass(frozen=True)
class Peer:
    name: str
    words: list[str]

    @classmethod
    def all_of(cls, commands: list[str]) -> list[Self]:
        """Commands are split as a shell would split them, and run without one."""
        peers = []
        for number, command in enumerate(commands, 1):
            try:
                words = shlex.split(command)
            except ValueError as error:
                raise InvalidInputError(
                    f"cannot read --peer-command {command!r}: {error}"
                ) from None
            if not (words and shutil.which(words[0])):
                raise InvalidInputError(f"--peer-command {command!r} names no program that exists")
            peers.append(cls("peer" if len(commands) == 1 else f"peer {number}", words))
        return peers

    def __str__(self) -> str:
        return shlex.join(self.words)

    def takes(self, *names: str) -> bool:
        return any(f"{{{name}}}" in word for name in names for word in self.words)

    async def run(self, *needed: str, **values: object) -> dict[str, float]:
        """The numbers on the last line printed. Each `{name}` in the command gets its value."""
        words = self.words
        for name, value in values.items():
            words = [word.replace(f"{{{name}}}", str(value)) for word in words]
        process = await asyncio.create_subprocess_exec(
            *words, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, start_new_session=True
        )
        try:
            printed, complaints = await process.communicate()
        finally:
            with suppress(ProcessLookupError):  # its children too, if we were interrupted
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        if process.returncode:
            raise PeerError(
                f"{self.name} exited with status {process.returncode}: {_last_line(complaints)}"
            )
        figures = _numbers(_last_line(printed))
        if missing := [key for key in needed if key not in figures]:
            raise PeerError(f"{self.name}'s last line is not JSON with {' and '.join(missing)}")
        return figures


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]


def _numbers(line: str) -> dict[str, float]:
    try:
        found = json.loads(line)
    except ValueError:
        return {}
    pairs = found.items() if isinstance(found, Mapping) else ()
    return {key: v for key, v in pairs if isinstance(v, int | float) and 0 <= v < math.inf}
