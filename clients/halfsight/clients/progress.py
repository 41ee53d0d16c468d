"""How long work reports its progress, with no need of a terminal."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all (0 if unknown)."""


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""
