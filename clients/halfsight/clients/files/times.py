"""A column of times, however it is spelled, as Unix seconds. A time with no zone is in UTC."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from halfsight.clients.files.source import quoted
from halfsight.clients.files.table import Table

_NUMBER = re.compile(r"\d{1,20}(?:[.,]\d{1,20})?(?:[eE]\+?\d{1,2})?")
_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4}|\d{6})?")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_LONGEST = 100

# Spreadsheets count days. As Unix seconds, all of these would fall on 1 January 1970.
_SHEET_1970, _SHEET_1990, _SHEET_2100 = 25569, 32874, 73051

# Hours east of UTC. Names with several meanings, such as IST and BST, are refused.
_ZONES = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}


def read_times(table: Table, cells: dict[int, str], day_first: bool | None) -> list[float]:
    """The times in `cells`, which maps row numbers to their text."""
    parse = _numeric_scale(list(cells.values()))
    if parse is None:
        order = _day_first(table, cells) if day_first is None else day_first
        parse = lambda text: _spelled(text, order)  # noqa: E731
    times = []
    for row, text in cells.items():
        try:
            times.append(parse(text))
        except (ValueError, ArithmeticError):
            cause = f"{quoted(text)} is not a clear time; write it like 2020-09-20T13:51:00Z"
            raise table.error(cause, row) from None
    return times


def _numeric_scale(texts: list[str]) -> Callable[[str], float] | None:
    """The reader of a column that is all dates such as 20200920, or all spreadsheet days."""
    if all(map(_COMPACT.fullmatch, texts)):
        return lambda text: seconds(datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}"))
    if all(
        _NUMBER.fullmatch(text) and _SHEET_1990 <= _number(text) < _SHEET_2100 for text in texts
    ):
        return lambda text: float(round((_number(text) - _SHEET_1970) * 86400))
    return None


def _day_first(table: Table, cells: dict[int, str]) -> bool:
    """Whether 01/02/2024 is in February, going by the column's other dates."""
    doubt = None
    for row, text in cells.items():
        if match := _YEAR_LAST.search(text):
            first, second = int(match[1]), int(match[3])
            if first > 12 or second > 12:
                return first > 12
            if first != second and match[2] != ".":  # dots go with the day first
                doubt = doubt or row
    if doubt:
        cause = f"{quoted(cells[doubt])} can be read two ways; pass --day-first or --month-first"
        raise table.error(cause, doubt)
    return True


def _spelled(text: str, day_first: bool) -> float:
    if len(text) > _LONGEST:
        raise ValueError
    if _NUMBER.fullmatch(text):
        count = _number(text)
        for _ in ("milliseconds", "microseconds", "nanoseconds"):
            count /= 1000 if count >= 1e11 else 1
        return seconds(datetime.fromtimestamp(min(count, 1e12), UTC))
    if match := _YEAR_LAST.search(text):
        day, month = match.group(1, 3) if day_first else match.group(3, 1)
        year = match[4] if len(match[4]) == 4 else ("20" if int(match[4]) < 69 else "19") + match[4]
        text = f"{text[: match.start()]}{year}-{month:0>2}-{day:0>2}{text[match.end() :]}"
    try:
        return seconds(datetime.fromisoformat(text))
    except ValueError:
        return seconds(_in_words(text))


def _in_words(text: str) -> datetime:
    from dateutil import parser

    # dateutil takes GMT+2 to be west of Greenwich, and JavaScript appends a zone's long name.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)|\(.*\)$", "", text)
    text = re.sub(r"(\d+)年 ?(\d+)月 ?(\d+)日", r"\1-\2-\3 ", text)
    moment = parser.parse(text, default=datetime.min, tzinfos=_zone)
    if moment.year == 1:
        raise ValueError
    return moment


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None and name not in _ZONES:
        raise ValueError
    return _ZONES.get(name or "", 0) * 3600 if offset is None else offset


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
