"""From tables that their owner holds in the clear to a catalogue and rows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from halfsight.clients.knn.values import Row
from halfsight.errors import InvalidInputError, LimitError
from halfsight.knn.shape import MAX_ITEMS


def labelled_rows(
    likes: Mapping[str, Sequence[str]], labels: Mapping[str, str]
) -> tuple[list[Row], int]:
    """A row for each labelled user, in the order of `labels`, and how many users have no label."""
    if not labels:
        raise InvalidInputError("no user has a label, so there is nobody to enrol")
    rows = [Row(user, likes.get(user, ()), label) for user, label in labels.items()]
    return rows, len(likes.keys() - labels.keys())


def choose_catalogue(profiles: Iterable[Iterable[str]], top_items: int | None = None) -> list[str]:
    """Every item, or the most liked, with ties going by text.

    The result is in the order of its text, because a catalogue is public and popularity is not.
    """
    if top_items is not None and top_items < 1:
        raise InvalidInputError(f"--top-items must be at least 1, not {top_items}")
    counts = Counter(chain.from_iterable(map(set, profiles)))
    items = sorted(counts, key=lambda item: (-counts[item], item))[:top_items]
    if len(items) > MAX_ITEMS:
        raise LimitError(
            f"the catalogue would have {len(items):,} items and the limit is {MAX_ITEMS:,}; "
            f"keep the most liked with --top-items {MAX_ITEMS} or fewer"
        )
    return sorted(items)
