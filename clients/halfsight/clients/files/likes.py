"""Many users' likes, and their labels."""

import re
from collections import Counter
from functools import cache
from itertools import compress, islice
from pathlib import Path

from halfsight.clients.files.source import Source, clean, quoted
from halfsight.clients.files.table import FLAGS, Table

_SAMPLE_ROWS = 1000  # enough to tell a column of items from a column of flags


def read_likes(path: str | Path) -> dict[str, list[str]]:
    """Each user's distinct items, from `user,item` rows or a 0/1 matrix.

    Users and their items keep the order in which they first appear. A row with an empty item is a
    user with no likes.
    """
    table = Table(Source(path), "user", "item")
    user = _user_column(table)
    item = _item_column(table, user)
    return _matrix(table, user) if item is None else _rows(table, user, item)


def read_labels(path: str | Path, column: str | None = None) -> dict[str, str]:
    """Each user's label, in the file's order. A user whose cell is empty has none.

    The labels are in `column`, or else the column named `label`, or else the only other one.
    """
    table = Table(Source(path), "user", "label")
    user = _user_column(table)
    at = table.find("label") if column is None else table.named(column)
    others = _other_columns(table, user)
    if at is None and column is None and len(others) == 1 and table.find("item") is None:
        at = others[0]
    if at is None:
        raise table.missing(column or "label", "choose one with --label-column")
    labels: dict[str, str] = {}
    for cells in table:
        name, label = table.filled(cells, user), clean(cells[at])
        if label and labels.setdefault(name, label) != label:
            raise table.error(
                f"user {quoted(name)} has two labels, {quoted(labels[name])} and "
                f"{quoted(label)}; keep one"
            )
    return labels


def _user_column(table: Table) -> int:
    if table.find("user") is None and not table.names[0]:
        return 0  # pandas and R leave the column of row names unnamed
    return table.need("user")


def _other_columns(table: Table, user: int) -> list[int]:
    return [at for at, name in enumerate(table.names) if name and at != user]


def _item_column(table: Table, user: int) -> int | None:
    """The column of items, or None for a matrix, where an item may well be called "Book"."""
    item, others = table.find("item"), _other_columns(table, user)
    if not others or others == [table.find("label")]:
        raise table.missing("item", "likes are `user,item` rows or a 0/1 matrix")
    if item is None:
        return others[0] if len(others) == 1 and _holds_items(table, user, others[0]) else None
    certain = len(others) == 1 or table.names[item].lower().endswith(("item", "id"))
    return item if certain or _holds_items(table, user, item) else None


def _holds_items(table: Table, user: int, at: int) -> bool:
    """Whether a column holds words, or numbers of which one user has several."""
    sample = [(cells[user], cells[at].strip().lower()) for cells in islice(table, _SAMPLE_ROWS)]
    values = {value for _, value in sample} - FLAGS.keys()
    several = len(set(sample)) > len(dict(sample))
    words = not all(re.fullmatch(r"[-\d.,]+|nan|na|n/a|null", value) for value in values)
    return words or (several and bool(values))


def _rows(table: Table, user: int, item: int) -> dict[str, list[str]]:
    liked = table.find("liked")
    likes: dict[str, list[str]] = {}
    items: list[str] = []
    cleaned = cache(clean)  # also keeps one copy of each item's name
    last = None
    for cells in table:
        if cells[user] != last:
            last = cells[user]
            items = likes.setdefault(table.filled(cells, user), [])
        if liked is None or table.flag(cells, liked):
            items.append(cleaned(cells[item]))
    for items in likes.values():
        items[:] = filter(None, dict.fromkeys(items))
    return likes


def _matrix(table: Table, user: int) -> dict[str, list[str]]:
    label = table.named("label")  # one file may hold both, and a label is not a like
    columns = [at for at in _other_columns(table, user) if at != label]
    items = [table.names[at] for at in columns]
    if repeated := [item for item, count in Counter(items).items() if count > 1]:
        raise table.error(f"two columns are named {quoted(repeated[0])}", table.header_row)
    fix = "; if this file is not a 0/1 matrix, name its column of items 'item'"
    meaning: dict[str, bool] = {}
    likes: dict[str, list[str]] = {}
    unnamed = [at for at, name in enumerate(table.names) if at and not name]
    for cells in table.rows(pad=False):
        for at in unnamed:
            if cells[at].strip():
                raise table.error(f"column {at + 1} has no name; name its item in the header")
        try:
            found = list(compress(items, [meaning[cells[at]] for at in columns]))
        except KeyError:
            meaning.update((cells[at], table.flag(cells, at, fix)) for at in columns)
            found = list(compress(items, [meaning[cells[at]] for at in columns]))
        name = table.filled(cells, user)
        if likes.setdefault(name, found) != found:
            raise table.error(f"user {quoted(name)} has two different rows; keep one")
    return likes
