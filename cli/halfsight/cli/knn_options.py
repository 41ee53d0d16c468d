"""What the kNN commands have in common."""

from typing import Annotated

from typer import Argument, Option

from halfsight.cli import output
from halfsight.knn import defaults, shape

DEFAULT_K = defaults.K
DEFAULT_METHOD = shape.Method.SHUFFLE_SELECT

Dataset = Annotated[str, Argument(metavar="DATASET", help="The data set's name.")]
K = Annotated[int, Option("-k", "--k", metavar="N", help="How many neighbours vote.")]
Method = Annotated[
    shape.Method, Option("--method", help="How to find the neighbours. All give the same answer.")
]
TopItems = Annotated[
    int | None, Option("--top-items", metavar="N", help="Keep only the N most liked items.")
]


def note_ignored(count: int) -> None:
    if count:
        output.note(f"Likes ignored for being outside the catalogue: {count:,}")
