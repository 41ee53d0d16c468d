"""A report's charts, as PNG files."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from halfsight.bench.report import Dot, Dots, Kind, Lines, Report, seconds, spread

# Okabe and Ito's colours, which colour-blind readers can tell apart. Shapes differ too.
_LOOK = {
    Kind.OURS: ("#0072b2", "o"),
    Kind.BASELINE: ("#009e73", "s"),
    Kind.PEER: ("#d55e00", "D"),
    Kind.PUBLISHED: ("#777777", "^"),
}
_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "figure.constrained_layout.use": True,
    "grid.color": "#e4e4e4",
    "legend.fontsize": "small",
    "legend.frameon": False,
    "legend.handletextpad": 0.2,
    "savefig.dpi": 130,
    "text.parse_math": False,  # a user's file name may hold dollar signs
}
_ROUND_TIMES = [1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1, 10, 60, 600, 6000, 60_000]
_ROOM_FOR_LABELS = 0.13  # of the axis's span
_ROWS_A_COLUMN = 36


def save(report: Report, folder: Path) -> list[Path]:
    paths = []
    with rc_context(_STYLE):
        for chart in report.charts:
            figure = _dots(chart) if isinstance(chart, Dots) else _lines(chart)
            source = textwrap.fill(f"Data: {report.data}", 90)
            figure.suptitle(f"{chart.title}\n{source}", fontsize="medium")
            paths.append(folder / f"{report.name}-{chart.name}.png")
            figure.savefig(paths[-1])
    return paths


def _dots(chart: Dots) -> Figure:
    panels = {title: dots for title, dots in chart.panels.items() if dots}
    sizes = [len(dots) + 1 for dots in panels.values()]
    across = 2 if sum(sizes) > _ROWS_A_COLUMN and len(panels) > 2 else 1
    down = math.ceil(len(panels) / across)
    heights = [max(sizes[row * across : (row + 1) * across]) for row in range(down)]
    figure = Figure(figsize=(1.5 + 7 * across, 1.4 + 0.4 * down + 0.26 * sum(heights)))
    grid = figure.add_gridspec(down, across, height_ratios=heights)
    every = [dot for dots in panels.values() for dot in dots]
    for index, (title, dots) in enumerate(panels.items()):
        axes = figure.add_subplot(grid[index], title=title)
        _scale(axes, chart, every)
        _draw(axes, chart, dots)
        if index >= len(panels) - across:
            axes.set_xlabel(chart.axis)
    kinds = [kind for kind in Kind if any(dot.kind is kind for dot in every)]
    if len(kinds) > 1:
        marks = [Line2D([], [], color=_LOOK[k][0], marker=_LOOK[k][1], ls="") for k in kinds]
        figure.legend(marks, kinds, loc="outside lower center", ncols=len(kinds))
    return figure


def _scale(axes: Axes, chart: Dots, every: Sequence[Dot]) -> None:
    low = min(spread(dot.value).low for dot in every)
    high = max(spread(dot.value).high for dot in every)
    if chart.log:
        low, high = low / 2, 2 * high * (high / low) ** _ROOM_FOR_LABELS
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 3)))
        if chart.unit is seconds and high > 60:
            axes.set_xticks(_ROUND_TIMES)
        axes.set_xlim(low, high)
    else:
        low = min(low, 0)
        axes.xaxis.set_major_locator(MaxNLocator(6))
        axes.set_xlim(low, high + (high - low or 1) * _ROOM_FOR_LABELS)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: chart.unit(value)))
    axes.tick_params("x", labelsize="small")
    axes.grid(axis="x")


def _draw(axes: Axes, chart: Dots, dots: Sequence[Dot]) -> None:
    for row, dot in enumerate(dots):
        figure, (colour, marker) = spread(dot.value), _LOOK[dot.kind]
        axes.axhline(row, color="#f0f0f0", zorder=0)
        axes.plot([figure.low, figure.high], [row, row], color=colour, alpha=0.5, linewidth=3)
        axes.plot(figure.value, row, marker, color=colour, clip_on=False)
        axes.annotate(
            chart.unit(figure.value),
            (figure.high, row),
            (7, 0),
            textcoords="offset points",
            va="center",
            fontsize="small",
            bbox={"color": "white", "pad": 1},
        )
    axes.set_yticks(range(len(dots)), [dot.label for dot in dots])
    axes.set_ylim(len(dots) - 0.4, -0.6)


def _lines(chart: Lines) -> Figure:
    figure = Figure(figsize=(8, 5))
    axes = figure.add_subplot(xlabel=chart.x_axis, ylabel=chart.y_axis)
    for label, points in chart.series.items():
        xs, ys = [x for x, _ in points], [spread(y) for _, y in points]
        (line,) = axes.plot(xs, [y.value for y in ys], "o-", label=label)
        lows, highs = [y.low for y in ys], [y.high for y in ys]
        axes.fill_between(xs, lows, highs, color=line.get_color(), alpha=0.2, linewidth=0)
    if chart.log:
        axes.loglog()
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter("")
    axes.grid()
    axes.legend()
    return figure
