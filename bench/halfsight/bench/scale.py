"""Everyday operations at their usual size and at ten times it."""

from collections.abc import Sequence
from typing import Any

from halfsight.bench.report import Column, Dot, Dots, Report, Spread, Table, seconds, size, times
from halfsight.bench.scale_cases import SCENES, Clock, Scene
from halfsight.clients.progress import Progress, silent
from halfsight.errors import InvalidInputError

GROWTH = 10
CASES = {case: text for scene in SCENES for case, text in scene.cases.items()}


def choose(cases: Sequence[str]) -> list[str]:
    """These cases, or all if none is named."""
    if unknown := [case for case in cases if case not in CASES]:
        raise InvalidInputError(f"there is no case {unknown[0]!r}; choose from {', '.join(CASES)}")
    return list(cases or CASES)


async def measure(cases: Sequence[str], factor: float = 1, progress: Progress = silent) -> Report:
    """`factor` multiplies every usual size."""
    rows: list[dict[str, Any]] = []
    for scene in SCENES:
        if chosen := [case for case in scene.cases if case in cases]:
            rows += await _play(scene, chosen, factor, progress)

    columns = [
        Column("case", "Case"),
        Column("size", "Usual size"),
        Column("usual_s", "Time", seconds),
        Column("tenfold_s", "At ten times the size", seconds),
        Column("growth", "Growth", times),
        Column("peak_memory_bytes", "Memory", size),
    ]
    notes = [
        "Medians and ranges. Growth is the second time over the first. Memory is the largest "
        "server's peak, over all the cases that share its deployment.",
        "A friend is both a followee and a follower. `--list` describes the cases.",
    ]
    table = Table("cases", "Time at two sizes", columns, rows, notes)
    return Report("scale", "generated", {"factor": factor}, [table], _charts(rows))


async def _play(
    scene: Scene, cases: Sequence[str], factor: float, progress: Progress
) -> list[dict[str, Any]]:
    usual = max(round(scene.usual * factor), scene.least) if scene.usual else 0
    sizes = {"usual": usual, "tenfold": GROWTH * usual} if usual else {"usual": 0}
    rows: list[dict[str, Any]] = [{"case": case, "description": CASES[case]} for case in cases]
    stage = cases[0] + f" and {len(cases) - 1} more" * (len(cases) > 1)
    for step, (name, amount) in enumerate(sizes.items()):
        progress(stage, step, len(sizes))
        await scene.play(amount, clock := Clock(cases))
        for row in rows:
            row[f"{name}_s"] = Spread.of(clock.samples[row["case"]])
            row["peak_memory_bytes"] = clock.peak_memory
    progress(stage, len(sizes), len(sizes))
    for row in rows if usual else ():
        row["usual_size"] = usual
        row["size"] = f"{usual:,} {scene.what}"
        row["growth"] = row["tenfold_s"].value / row["usual_s"].value
    return rows


def _charts(rows: Sequence[dict[str, Any]]) -> list[Dots]:
    def dots(key: str) -> list[Dot]:
        return [Dot(row["case"], row[key]) for row in rows if key in row]

    panels = {"At the usual size": dots("usual_s"), "At ten times it": dots("tenfold_s")}
    charts = [Dots("time", "Time by case", "Time, on a logarithmic scale", seconds, panels, True)]
    if growth := dots("growth"):
        title = "How much longer ten times the size takes"
        charts.append(Dots("growth", title, "1× is flat, and 10× is linear", times, {"": growth}))
    return charts
