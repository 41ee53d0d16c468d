"""What a benchmark found: tables for people, JSON for programs, and plots."""

import math
import os
import platform
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from importlib.metadata import version
from typing import Any, Self

import psutil

VERSION = 1

Unit = Callable[[float], str]


def count(value: float) -> str:
    return f"{value:,.0f}"


def percent(value: float) -> str:
    return f"{value:.1%}"


def score(value: float) -> str:
    return f"{value:.3f}"


def times(value: float) -> str:
    return f"{_rounded(value)}×"


def seconds(value: float) -> str:
    return _scaled(value, {"min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6})


def size(value: float) -> str:
    return _scaled(value, {"GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 1})


def _scaled(value: float, units: Mapping[str, float]) -> str:
    if not value:
        return "0"
    name = next((name for name, unit in units.items() if abs(value) >= unit), [*units][-1])
    return f"{_rounded(value / units[name])} {name}"


def _rounded(value: float) -> str:
    """Three significant digits, and never an exponent."""
    digits = 2 - math.floor(math.log10(abs(value))) if value else 0
    shown = f"{round(value, digits):,.{max(digits, 0)}f}"
    return shown.rstrip("0").rstrip(".") if "." in shown else shown


@dataclass(frozen=True)
class Spread:
    """A figure with its range, or its interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: Iterable[float]) -> Self:
        """The median, the least and the greatest."""
        ordered = sorted(samples)
        return cls(statistics.median(ordered), ordered[0], ordered[-1])


def spread(figure: float | Spread) -> Spread:
    return figure if isinstance(figure, Spread) else Spread(figure, figure, figure)


@dataclass(frozen=True)
class Column:
    key: str
    heading: str
    unit: Unit | None = None

    def show(self, value: Any) -> str:
        if value is None:
            return ""
        if self.unit is None or isinstance(value, str):
            return str(value)
        middle, low, high = map(self.unit, asdict(spread(value)).values())
        if low == high:
            return middle
        suffix = f" {middle.partition(' ')[2]}"
        if low.endswith(suffix) and high.endswith(suffix):
            low, high = low.removesuffix(suffix), high.removesuffix(suffix)
        return f"{middle} ({low} to {high})"


@dataclass(frozen=True)
class Table:
    """A row may lack a column's key, and may have keys that only the JSON keeps."""

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Mapping[str, Any]]
    notes: Sequence[str] = ()

    def shown(self) -> tuple[list[str], list[list[str]]]:
        """The headings and the cells, without any column that is empty throughout."""
        used = [c for c in self.columns if any(row.get(c.key) is not None for row in self.rows)]
        cells = [[column.show(row.get(column.key)) for column in used] for row in self.rows]
        return [column.heading for column in used], cells


class Kind(StrEnum):
    """Where a figure comes from. The values are a plot's legend."""

    OURS = "Halfsight"
    BASELINE = "baseline, measured in this run"
    PEER = "peer command, as it reports"
    PUBLISHED = "as published, on other machines"


@dataclass(frozen=True)
class Dot:
    label: str
    value: float | Spread
    kind: Kind = Kind.OURS


@dataclass(frozen=True)
class Dots:
    """Labelled figures along one axis, in panels that share it."""

    name: str
    title: str
    axis: str
    unit: Unit
    panels: Mapping[str, Sequence[Dot]]
    log: bool = False


@dataclass(frozen=True)
class Lines:
    name: str
    title: str
    x_axis: str
    y_axis: str
    series: Mapping[str, Sequence[tuple[float, float | Spread]]]
    log: bool = False


@dataclass(frozen=True)
class Report:
    """`data` says what the benchmark ran on, and whether that was generated."""

    name: str
    data: str
    settings: Mapping[str, Any]
    tables: Sequence[Table]
    charts: Sequence[Dots | Lines] = field(default=())

    def as_json(self) -> dict[str, Any]:
        def plain(row: Mapping[str, Any]) -> dict[str, Any]:
            return {key: asdict(v) if isinstance(v, Spread) else v for key, v in row.items()}

        return {
            "version": VERSION,
            "benchmark": self.name,
            "data": self.data,
            "machine": machine(),
            "settings": dict(self.settings),
            "tables": {
                table.name: {
                    "title": table.title,
                    "rows": list(map(plain, table.rows)),
                    "notes": list(table.notes),
                }
                for table in self.tables
            },
        }


def machine() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"{platform.system()} on {platform.machine()}, {cores} cores, "
        f"{size(psutil.virtual_memory().total)}; Python {platform.python_version()}, "
        f"Halfsight {version('halfsight')}"
    )
