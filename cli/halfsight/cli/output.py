"""Everything that a command prints. Results go to standard output, the rest to standard error.

Users' text passes through `safe` on its way out, so it cannot drive the terminal.
"""

import csv
import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

Rows = Iterable[Sequence[object]]

# Control characters, the ones that reorder or break a line, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[+-]([0-9]+([.,][0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?%?|[+-]")
_FORMULA_SIGNS = tuple("=+-@＝＋－＠")
_LOG_EVERY_S = 10


def safe(text: str, lines: bool = False) -> str:
    """`text` with its control characters spelled out. `lines` keeps line feeds and tabs."""

    def spell(match: re.Match[str]) -> str:
        return match[0] if lines and match[0] in "\n\t" else ascii(match[0])[1:-1]

    return _UNSAFE.sub(spell, text)


def note(text: str) -> None:
    print(safe(text, lines=True), file=sys.stderr, flush=True)


def write_line(text: str) -> None:
    print(safe(text, lines=True), flush=True)


def write_json(value: object) -> None:
    print(_json(value), flush=True)


def save_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2, default=_plain) + "\n", encoding="utf-8")


def write_record(record: Mapping[str, object], as_json: bool = False) -> None:
    if as_json:
        write_json(dict(record))
    else:
        write_line("\n".join(f"{safe(key)}: {_shown(value)}" for key, value in record.items()))


def write_csv(header: Sequence[str], rows: Rows, as_json: bool = False) -> None:
    """A table for programs and spreadsheets."""
    if as_json:
        sys.stdout.writelines(_json(dict(zip(header, row, strict=True))) + "\n" for row in rows)
    else:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)
    sys.stdout.flush()


def write_table(
    header: Sequence[str], rows: Rows, as_json: bool = False, title: str | None = None
) -> None:
    """A table for people. Long values wrap and are never cut short."""
    if as_json:
        write_csv(header, rows, as_json=True)
        return
    from rich import box
    from rich.table import Column, Table

    columns = [Column(safe(name), overflow="fold") for name in header]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(_shown, row))
    if title:
        console().print(safe(title), style="bold")
    console().print(table)


def console(stderr: bool = False) -> "Console":
    """A Rich console that takes strings as they are, with no markup."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 200
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """A callback (stage, done, total) that draws bars, or writes a line now and then to a log."""
    if not sys.stderr.isatty():
        yield _logger()
        return
    from rich import progress as bars

    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        console=console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # results bound for a file must reach it
        refresh_per_second=5,
    )
    tasks: dict[str, bars.TaskID] = {}

    def report(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = display.add_task(safe(stage), total=total or None)
        display.update(tasks[stage], completed=done, total=total or None)

    with display:
        yield report


def _logger() -> Callable[[str, int, int], None]:
    last = time.monotonic()

    def report(stage: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _LOG_EVERY_S:
            last = time.monotonic()
            note(f"{stage}: {done:,} of {total:,}" if total else f"{stage}: {done:,}")

    return report


def _cell(value: object) -> object:
    """A CSV cell that no spreadsheet will run. Signed numbers are not formulas."""
    if not isinstance(value, str):
        return value
    formula = value.lstrip().startswith(_FORMULA_SIGNS) and not _NUMBER.fullmatch(value)
    return "'" * formula + safe(value)


def _shown(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value))
    return "" if value is None else safe(str(value))


def _json(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=_plain)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _plain(value: object) -> object:
    """What JSON holds in place of a numpy value, a path or a time."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
