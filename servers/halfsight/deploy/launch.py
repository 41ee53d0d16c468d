"""How a supervisor starts a role: `python -m halfsight.deploy.launch MODULE LOCK ARGUMENT...`."""

import fcntl
import gc
import importlib
import sys
from pathlib import Path
from typing import IO, Any

from numba.core import event


class _TakeTurns(event.Listener):
    """Extends numba's compiler lock over all the roles that start together.

    numba looks in its cache under that lock, so one role compiles a kernel and the rest load it.
    """

    def __init__(self, lock: IO[bytes]) -> None:
        self._lock = lock
        self._depth = 0

    def on_start(self, _: Any) -> None:
        self._depth += 1
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if not self._depth:
            fcntl.flock(self._lock, fcntl.LOCK_UN)


def main() -> None:
    name = sys.argv.pop(1)
    with (
        Path(sys.argv.pop(1)).open("rb") as lock,
        event.install_listener("numba:compiler_lock", _TakeTurns(lock)),
    ):
        gc.disable()  # Collecting during imports finds nothing, and slows the start.
        role = importlib.import_module(name)
        gc.freeze()
        gc.enable()
        role.main()


if __name__ == "__main__":
    main()
