"""Tables as people save them: any usual separator, with titles above and blank rows within.

The header is the row near the top that names the most of the columns that the caller wants. That
settles the separator too, so the data is never used to guess it.
"""

import _csv
import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from halfsight.clients.files.source import Source, clean, quoted
from halfsight.errors import InvalidInputError, LimitError

HEADER_ROWS = 50  # how far down the header may be
_SEPARATORS = ",;\t| "

# The names that each column goes by, best first. Each may also end in "id" or "name".
_NAMES = {
    "user": "user uid account profile person member customer id",
    "item": "item like page artist movie product book track song items likes pages",
    "label": "label class target labels",
    "entry": "word words token name",
    "post": "post tweet status id",
    "author": "author publisher user account acct screen",
    "time": "time createdat timestamp datetime created date",
    "text": "text content fulltext body message",
    "follower": "follower source from user",
    "followee": "followee followed following target to",
    "reposted": "reposted reblogged retweeted boosted repost",
    "liked": "liked favourited favorited",
}
_KEYS = {
    column: [name + ending for name in names.split() for ending in ("", "id", "name")]
    for column, names in _NAMES.items()
}

FLAGS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n", ""), False),
}


class Table:
    """The rows below a header. Rows are numbered as a spreadsheet would number them."""

    def __init__(self, source: Source, *wanted: str) -> None:
        self.source = source
        best = max(self._candidates(wanted), key=lambda candidate: candidate[0], default=None)
        if best is None:
            raise source.error(f"no table found; expected the columns {', '.join(wanted)}")
        _, self.separator, self.header_row, self.header = best
        self.names = [clean(name) for name in self.header[: _width(self.header)]]
        self.row = self.header_row
        self._keys = [_key(name) for name in self.names]

    def find(self, column: str) -> int | None:
        """The position of a column, under any of its usual names."""
        return next((self.named(key) for key in _KEYS[column] if key in self._keys), None)

    def named(self, name: str) -> int | None:
        """The position of the column of this name, whatever its case."""
        found = [at for at, key in enumerate(self._keys) if key == _key(name)]
        if len(found) > 1:
            cause = f"two columns are named {quoted(self.names[found[0]])}; rename one"
            raise self.error(cause, self.header_row)
        return found[0] if found else None

    def need(self, column: str) -> int:
        if (at := self.find(column)) is None:
            raise self.missing(column, "name it so in a header row")
        return at

    def missing(self, column: str, fix: str) -> InvalidInputError:
        names = ", ".join(map(quoted, self.names[:12])) + (", ..." if self.names[12:] else "")
        return self.error(f"no column {quoted(column)} among {names}; {fix}", self.header_row)

    def error(self, cause: str, row: int | None = None) -> InvalidInputError:
        """An error about a row: by default the one last read."""
        return InvalidInputError(f"{self.source.path}, row {row or self.row}: {cause}")

    def __iter__(self) -> Iterator[list[str]]:
        return self.rows(pad=True)

    def rows(self, pad: bool) -> Iterator[list[str]]:
        """Each row that is not blank, as wide as the header, with its cells as they are written.

        A short row is filled with empty cells if `pad`, and refused if not.
        """
        width, header = len(self.names), self.header
        try:
            self.row = self.header_row
            rows = self._reader(self.separator, strict=False)
            for _ in islice(rows, self.header_row):
                pass
            rows = self._reader(self.separator, strict=True, skip=rows.line_num)
            for cells in rows:
                self.row += 1
                if not cells or cells == header:  # files joined end to end repeat the header
                    continue
                if len(cells) == width and cells[0].strip():
                    yield cells
                elif used := _width(cells):
                    yield self._fitted(cells, used, pad)
        except csv.Error as error:
            if "field limit" in str(error):
                raise LimitError(
                    f"{self.source.path}, row {self.row + 1}: a cell is longer than "
                    f"{csv.field_size_limit():,} characters, or its quote is never closed"
                ) from None
            cause = 'a quote is left open or misplaced; inside a quoted cell, write " as ""'
            raise self.error(cause, self.row + 1) from None

    def filled(self, cells: list[str], at: int) -> str:
        """A cell that may not be empty."""
        if not (value := clean(cells[at])):
            raise self.error(f"the {quoted(self.names[at] or 'first')} cell is empty")
        return value

    def flag(self, cells: list[str], at: int, fix: str = "") -> bool:
        """A cell that says yes or no. An empty one says no."""
        value = cells[at].strip()
        if value.lower() in FLAGS:
            return FLAGS[value.lower()]
        with suppress(ValueError):
            if (number := float(value.replace(",", "."))) in (0, 1):
                return bool(number)
        raise self.error(f"{quoted(value)} under {quoted(self.names[at])} is not 0 or 1{fix}")

    def _fitted(self, cells: list[str], used: int, pad: bool) -> list[str]:
        width = len(self.names)
        if used > width:
            raise self.error(
                f"{used} cells under a header of {width}; "
                f"put quotes around a value that holds {self.separator!r}"
            )
        if len(cells) == 1 and not re.fullmatch(r"[\w.@-]+", cells[0].strip()):
            raise self.error(
                f"{quoted(cells[0])} is not a row of {width} cells separated by "
                f"{self.separator!r}; correct it or remove it"
            )
        if len(cells) < width and not pad:
            raise self.error(f"{len(cells)} cells under a header of {width}; is it cut short?")
        return cells[:width] + [""] * (width - len(cells))

    def _reader(self, separator: str, strict: bool, skip: int = 0) -> "_csv.Reader":
        lines = islice(self.source.lines(), skip, None)
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    def _candidates(
        self, wanted: tuple[str, ...]
    ) -> Iterator[tuple[tuple[bool, int, int], str, int, list[str]]]:
        """Each way to read a row as the header: its merit, separator, row number and cells."""
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                rows = islice(self._reader(separator, strict=False), HEADER_ROWS)
                for row, cells in enumerate(rows, 1):
                    keys = {_key(cell) for cell in set(cells) if len(cell) < 40}
                    known = sum(not keys.isdisjoint(_KEYS[column]) for column in wanted)
                    width = _width(cells)
                    if separator != " " and width:
                        yield (known > 0, known, width), separator, row, cells
                    elif known > 1:  # a title has spaces too, so they come last
                        yield (False, known, width), separator, row, cells


def _key(name: str) -> str:
    return re.sub(r"[\s_.#\ufeff-]", "", clean(name).casefold())


def _width(cells: list[str]) -> int:
    """The number of cells up to the last that holds something."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)
