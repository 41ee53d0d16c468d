"""Lists of items or words, and one person's likes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from halfsight.clients.files.document import Text, is_json, read_records
from halfsight.clients.files.source import Source, clean
from halfsight.clients.files.table import Table

_TABLES = (".csv", ".tsv")


@dataclass
class _Page:
    name: Text


def read_list(path: str | Path) -> list[str]:
    """Distinct items or words, in order: one to a line, a table's column, or a JSON array."""
    source = Source(path)
    if is_json(source):
        return _distinct(read_records(source, Text, ("items", "words"), "a string"))
    return _distinct(_entries(source, one_user=False))


def read_profile(path: str | Path) -> list[str]:
    """One person's likes: Facebook's export of liked pages, or anything that `read_list` reads."""
    source = Source(path)
    if not is_json(source):
        return _distinct(_entries(source, one_user=True))
    if source.text.lstrip("[ \t\n").startswith('"'):
        return _distinct(read_records(source, Text, (), "a string"))
    pages = read_records(source, _Page, ("page_likes_v2", "page_likes"), "a liked Facebook page")
    return _distinct(_unescaped(page.name) for page in pages)


def _unescaped(name: str) -> str:
    """Facebook writes each byte of a name's UTF-8 as a character of its own."""
    with suppress(UnicodeError):
        return name.encode("latin-1").decode()
    return name


def _entries(source: Source, one_user: bool) -> Iterable[str]:
    lines = map(_unquoted, source.lines()) if source.suffix in _TABLES else source.lines()
    if not source.text.strip():
        return []
    table = Table(source, "user", "item", "entry")
    user, at = table.find("user"), table.find("item")
    at = table.find("entry") if at is None else at
    if at is None or table.separator == " " or (user is None and not _heads_a_list(table)):
        return lines
    if len(table.header) == 1:  # with one column, a comma is part of the entry
        return islice(lines, table.header_row, None)
    if one_user and user is not None and table.names[user].lower() != "id":
        users = {clean(cells[user]) for cells in table}
        if len(users) > 1:
            raise source.error(f"holds the likes of {len(users):,} users; give one person's")
    return (cells[at] for cells in table)


def _heads_a_list(table: Table) -> bool:
    """Tell a header from an entry such as "page", which has other entries right above it."""
    if table.source.suffix not in _TABLES:
        return False
    above = "".join(
        islice(table.source.lines(), max(table.header_row - 2, 0), table.header_row - 1)
    )
    if not above.strip(',;" \t\n') or above.startswith(("#", "sep=")):
        return True
    if table.named("item") is not None:
        raise table.error("this may be the header or an item; remove the rows above a header")
    return False


def _unquoted(line: str) -> str:
    line = line.strip()
    whole = len(line) > 1 and line[0] == line[-1] == '"'
    return line[1:-1].replace('""', '"') if whole else line


def _distinct(entries: Iterable[str]) -> list[str]:
    return list(filter(None, dict.fromkeys(map(clean, entries))))
