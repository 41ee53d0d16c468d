"""Training runs under either protocol: one at a time, on an admin's command or a schedule."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import NamedTuple, TypeVar

from halfsight.errors import BusyError, HalfsightError, NotReadyError
from halfsight.servers.common.storage import Database

log = logging.getLogger(__name__)

_IN_PROGRESS = "a training run is in progress; try again when it has ended"

T = TypeVar("T")
Report = Callable[[str, int, int], None]
Work = Callable[[Report], Awaitable[T]]
"""A whole run, which tells its `Report` how far it is and ends with its model in service."""


class Tick(NamedTuple):
    stage: str
    done: int
    total: int


class Runs:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.stage = ""
        """Of the run in progress; empty between runs."""
        self.last = ""
        """How the last run ended."""

    async def watch(self, work: Work[T]) -> AsyncGenerator[Tick | T]:
        """Run now, yielding progress and at last the result. Closing the iterator stops the run."""
        ticks: asyncio.Queue[Tick | None] = asyncio.Queue()
        task = asyncio.create_task(self._run(work, ticks.put_nowait))
        task.add_done_callback(lambda _: ticks.put_nowait(None))
        try:
            while tick := await ticks.get():
                yield tick
            yield task.result()
        finally:
            task.cancel()

    async def every(
        self, seconds: float, work: Work[object], due: Callable[[], Awaitable[bool]]
    ) -> None:
        """At this interval, run if a run is due. A failure waits for the next turn."""
        while True:
            await asyncio.sleep(seconds)
            try:
                if await due():
                    await self._run(work, lambda tick: None)
            except HalfsightError as error:
                log.warning("no scheduled model", extra={"cause": str(error)})
            except Exception:
                log.exception("no scheduled model")

    async def _run(self, work: Work[T], notify: Callable[[Tick], None]) -> T:
        if self.stage:
            raise BusyError(_IN_PROGRESS)

        def report(stage: str, done: int, total: int) -> None:
            self.stage = stage
            notify(Tick(stage, done, total))

        report("Starting", 0, 0)
        ended = "interrupted"
        try:
            async with self._db.exclusive("training", busy=_IN_PROGRESS):
                result = await work(report)
            ended = "released"
            return result
        except HalfsightError as error:
            refused = isinstance(error, NotReadyError | BusyError)
            ended = f"{'refused' if refused else 'failed'}: {error}"
            raise
        finally:
            self.stage, self.last = "", ended
            log.info("training ended", extra={"outcome": ended})
