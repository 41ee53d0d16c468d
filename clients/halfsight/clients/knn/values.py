"""What the kNN client takes and returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from halfsight.errors import InvalidInputError
from halfsight.knn.shape import Shape
from halfsight.wire import knn
from halfsight.wire.signed import parse
from halfsight.wire.v1.knn_pb2 import DatasetDefinition, DatasetDescription

Likes = Iterable[str]


class Row(NamedTuple):
    """One profile of many. Any triple will do."""

    user: str
    likes: Likes
    label: str


@dataclass(frozen=True)
class Enrolled:
    """`ignored_items` counts the likes outside the catalogue. No server learns it."""

    rows: int
    ignored_items: int


class Label(str):
    """A predicted class. `ignored_items` counts the query's likes outside the catalogue."""

    ignored_items: int = 0


@dataclass(frozen=True)
class Delivery:
    """A label that an asker sent to this consumer. One that comes twice has the same `id`."""

    id: str
    asker: str
    dataset: str
    reference: str = field(repr=False)
    label: str = field(repr=False)


@dataclass(frozen=True)
class DatasetSummary:
    name: str
    items: int
    classes: int
    min_k: int
    rows: int


@dataclass(frozen=True)
class Dataset:
    """A data set's public description, with its row count at the time of asking."""

    name: str
    items: tuple[str, ...] = field(repr=False)
    classes: tuple[str, ...]
    min_k: int
    rows: int
    revision: bytes = field(repr=False)

    @classmethod
    def decode(cls, name: str, description: DatasetDescription) -> Self:
        definition = parse(DatasetDefinition, description.definition)
        knn.check_definition(definition)
        return cls(
            name,
            tuple(definition.items),
            tuple(definition.classes),
            definition.min_k,
            description.rows,
            knn.revision_of(description.definition),
        )

    @cached_property
    def shape(self) -> Shape:
        return Shape(len(self.items), len(self.classes))

    def positions(self, likes: Likes) -> tuple[list[int], int]:
        """Where the likes are in the catalogue, and how many distinct ones are not in it."""
        distinct, known = set(texts("likes", likes)), self._positions
        found = [known[item] for item in distinct if item in known]
        return found, len(distinct) - len(found)

    def class_index(self, label: str) -> int:
        if label not in self.classes:
            shown = ", ".join(map(repr, self.classes[:8])) + ", ..." * (len(self.classes) > 8)
            raise InvalidInputError(f"a label in {self.name!r} must be one of {shown}")
        return self.classes.index(label)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {item: position for position, item in enumerate(self.items)}


def texts(what: str, values: Iterable[str]) -> list[str]:
    """A list of strings. A lone string or a number would otherwise be misread in silence."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidInputError(f"{what} must be a collection of strings, such as ['Jazz']")
    listed = list(values)
    try:
        "".join(listed).encode()
    except (TypeError, UnicodeError):
        raise InvalidInputError(f"{what} must all be strings of valid Unicode") from None
    return listed
