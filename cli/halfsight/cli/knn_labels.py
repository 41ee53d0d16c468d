"""`halfsight knn`: the commands that ask for labels and receive them."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from halfsight.cli import knn_options, options, output
from halfsight.cli.frame import examples
from halfsight.cli.knn_options import connect
from halfsight.errors import InvalidInputError

if TYPE_CHECKING:
    from halfsight.clients.knn import Delivery, Label

app = typer.Typer()


@app.command(
    epilog=examples(
        "halfsight knn classify pages --like Jazz --like Chess -k 16",
        "halfsight knn classify pages --queries new.csv > labels.csv",
        "halfsight knn classify pages --like Jazz --consumer ads --consumer-only",
    )
)
def classify(
    dataset: knn_options.Dataset,
    like: knn_options.Like = None,
    likes_from: knn_options.LikesFrom = None,
    no_likes: knn_options.NoLikes = False,
    queries: Annotated[
        Path | None, Option(metavar="FILE", help="Many users' likes: user,item.")
    ] = None,
    k: knn_options.K = knn_options.DEFAULT_K,
    method: knn_options.Method = knn_options.DEFAULT_METHOD,
    consumer: Annotated[
        str | None, Option(metavar="NAME", help="Send the labels to this account too.")
    ] = None,
    consumer_only: Annotated[
        bool, Option("--consumer-only", help="Send them to the consumer alone.")
    ] = False,
    reference: Annotated[
        str, Option(metavar="TEXT", help="A note that only the consumer reads.")
    ] = "",
    account: options.Account = "default",
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """Print one profile's label, or user,label for a file of them."""
    from halfsight.clients.files import read_likes

    if (consumer_only or reference) and not consumer:
        raise InvalidInputError("name the account that gets the labels with --consumer")
    if queries and (like or likes_from or no_likes or reference):
        raise InvalidInputError("give either one profile, with --like or --from, or --queries")
    if queries:
        asked = read_likes(queries)
    else:
        asked = {reference: knn_options.one_profile(like, likes_from, no_likes)}

    labels: list[Label] = []
    try:
        with connect(profile, home, account) as knn, output.progress() as report:
            how: dict[str, object] = {"k": k, "method": method, "consumer": consumer}
            how |= {"progress": report} if queries else {}
            if consumer_only:
                ignored = knn.send_labels(dataset, asked, **how)
            else:
                labels.extend(knn.classify_many(dataset, asked, **how))
                ignored = sum(label.ignored_items for label in labels)
    finally:  # Labels that came before a failure have been paid for.
        if queries and (labels or not asked):
            output.write_csv(["user", "label"], zip(asked, labels, strict=False), as_json)

    if consumer_only and as_json:
        output.write_json({"sent": len(asked), "ignored_items": ignored})
    elif labels and not queries and as_json:
        output.write_json({"label": labels[0], "ignored_items": ignored})
    elif labels and not queries:
        output.write_line(output.safe(labels[0]))
    if consumer:
        output.note(f"Labels sent to {consumer}: {len(asked):,}")
    knn_options.note_ignored(ignored)


@app.command(epilog=examples("halfsight knn receive --account ads --follow --json"))
def receive(
    follow: Annotated[bool, Option("--follow", help="Keep waiting for more.")] = False,
    account: options.Account = "default",
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """Print the labels that askers have sent to this consumer. Alice then deletes them."""
    with connect(profile, home, account) as knn:
        header = ("id", "asker", "dataset", "reference", "label")
        output.write_csv(header, _flushed(knn.deliveries(follow=follow)), as_json)


def _flushed(deliveries: Iterable["Delivery"]) -> Iterator[tuple[str, ...]]:
    """Asking for the next delivery gives up the last, so that one must be out of the buffer."""
    for each in deliveries:
        yield each.id, each.asker, each.dataset, each.reference, each.label
        sys.stdout.flush()
