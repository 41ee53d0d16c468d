"""How every command starts, stops and fails."""

import os
import signal
import sys
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from halfsight.cli import output
from halfsight.errors import HalfsightError

T = TypeVar("T")

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def examples(*commands: str) -> str:
    """A command's `epilog`. The backspace keeps the lines from being wrapped together."""
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run a command's coroutine. A signal cancels it, so that it cleans up before the exit.

    Repeats of the signal are ignored meanwhile: an impatient Ctrl-C leaves no server behind.
    """
    import asyncio

    import uvloop

    received: list[int] = []
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        loop = runner.get_loop()
        task = loop.create_task(work)

        def stop(number: int, frame: object) -> None:
            if not received:
                received.append(number)
                loop.call_soon_threadsafe(task.cancel)

        with _on_signals(stop):
            try:
                return loop.run_until_complete(task)
            finally:
                if received:  # whatever else went wrong then, the signal is the cause
                    raise SystemExit(128 + received[0])


@contextmanager
def reported() -> Iterator[None]:
    """Turn any failure into one message and an exit status."""
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with _on_signals(lambda number, frame: sys.exit(128 + number)):
            try:
                yield
            finally:
                sys.stdout.flush()
    except Exception as error:
        if os.environ.get("HALFSIGHT_DEBUG"):
            raise
        cause = _first(error)
        if isinstance(cause, OSError):  # or Python would try the same output again at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(cause, BrokenPipeError):
            output.note(f"Error: {_describe(cause)}")
        sys.exit(1)


@contextmanager
def _on_signals(handler: Any) -> Iterator[None]:
    # Under nohup, SIGHUP stays ignored.
    hangup_ignored = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    numbers = [n for n in _STOP_SIGNALS if not (n is signal.SIGHUP and hangup_ignored)]
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


def _first(error: BaseException) -> BaseException:
    """The failure that brought a group of tasks down."""
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _describe(error: BaseException) -> str:
    if isinstance(error, HalfsightError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory"
    # Only our own errors promise a text that holds no secret.
    return f"unexpected {type(error).__name__}; run again with HALFSIGHT_DEBUG=1 to see where"
