"""`halfsight knn`: the commands for data sets."""

from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from halfsight.cli import knn_options, options, output
from halfsight.cli.frame import examples
from halfsight.cli.knn_options import connect
from halfsight.errors import InvalidInputError
from halfsight.knn import defaults

if TYPE_CHECKING:
    from halfsight.clients.knn import Dataset

app = typer.Typer()

Item = Annotated[
    list[str] | None, Option("--item", metavar="ITEM", help="An item. Repeat it for more.")
]
Items = Annotated[Path | None, Option("--items", metavar="FILE", help="Items, one a line.")]


@app.command(
    epilog=examples(
        "halfsight knn create pages --items pages.txt --class lark --class owl \\",
        "    --admin-key knn-admin.key",
        "halfsight knn create pages --likes likes.csv --top-items 600 --labels labels.csv \\",
        "    --admin-key knn-admin.key",
    )
)
def create(
    dataset: knn_options.Dataset,
    item: Item = None,
    items: Items = None,
    likes: Annotated[
        Path | None, Option(metavar="FILE", help="Take the items from a user,item table.")
    ] = None,
    top_items: knn_options.TopItems = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="LABEL", help="Repeat for each. A tie goes to the earliest."),
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Take the classes, sorted, from user,label rows.")
    ] = None,
    label_column: options.LabelColumn = None,
    min_k: Annotated[
        int, Option(metavar="N", help="The smallest k that a query may name.")
    ] = defaults.MIN_K,
    admin_key: knn_options.AdminKey = None,
    account: options.Account = "default",
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """Make an empty data set. Its items and classes are public."""
    from halfsight.clients.files import read_labels, read_likes
    from halfsight.clients.knn.catalogue import choose_catalogue

    if bool(classes) == bool(labels):
        raise InvalidInputError("give the classes either with --class or with --labels")
    if top_items is not None and not likes:
        raise InvalidInputError("--top-items chooses from the table that --likes names; give both")
    counted = choose_catalogue(read_likes(likes).values(), top_items) if likes else []
    catalogue = _listed(item, items, counted)
    if labels:
        classes = sorted(set(read_labels(labels, label_column).values()))
    with connect(profile, home, account, admin_key) as knn:
        _show(knn.create(dataset, catalogue, classes, min_k=min_k), as_json)


@app.command("list", epilog=examples("halfsight knn list --account ada"))
def list_datasets(
    admin_key: knn_options.AdminKey = None,
    account: options.Account = "default",
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """List the data sets."""
    with connect(profile, home, account, admin_key) as knn:
        rows = list(map(astuple, knn.datasets()))
    output.write_table(("name", "items", "classes", "min_k", "rows"), rows, as_json)


@app.command(
    epilog=examples("halfsight knn describe pages", "halfsight knn describe pages --items")
)
def describe(
    dataset: knn_options.Dataset,
    items: Annotated[bool, Option("--items", help="Print the catalogue instead.")] = False,
    admin_key: knn_options.AdminKey = None,
    account: options.Account = "default",
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """Show a data set's size, classes and smallest k."""
    with connect(profile, home, account, admin_key) as knn:
        described = knn.describe(dataset)
    if items:
        output.write_csv(["item"], zip(described.items), as_json)
    else:
        _show(described, as_json)


@app.command(epilog=examples("halfsight knn add-items pages --item Go --admin-key knn-admin.key"))
def add_items(
    dataset: knn_options.Dataset,
    item: Item = None,
    items: Items = None,
    admin_key: knn_options.AdminKey = None,
    account: options.Account = "default",
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """Extend a live catalogue. Enrolled profiles like no new item until they are updated."""
    new = _listed(item, items, [])
    with connect(profile, home, account, admin_key) as knn:
        _show(knn.add_items(dataset, new), as_json)


@app.command(epilog=examples("halfsight knn delete pages --admin-key knn-admin.key --yes"))
def delete(
    dataset: knn_options.Dataset,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    admin_key: knn_options.AdminKey = None,
    account: options.Account = "default",
    profile: options.Profile = None,
    home: options.Home = None,
) -> None:
    """Remove a data set, and every profile in it, from both servers."""
    with connect(profile, home, account, admin_key) as knn:
        rows = knn.describe(dataset).rows
        if not yes:
            typer.confirm(f"Delete {dataset} and its {rows:,} profiles?", abort=True, err=True)
        knn.delete(dataset)
    output.note(f"Deleted {dataset}.")


def _listed(item: list[str] | None, file: Path | None, more: list[str]) -> list[str]:
    from halfsight.clients.files import read_list

    listed = list(dict.fromkeys((item or []) + (read_list(file) if file else []) + more))
    if not listed:
        raise InvalidInputError("no items were given; name them with --item or --items")
    return listed


def _show(dataset: "Dataset", as_json: bool) -> None:
    record = {
        "name": dataset.name,
        "items": len(dataset.items),
        "classes": dataset.classes,
        "min_k": dataset.min_k,
        "rows": dataset.rows,
    }
    output.write_record(record, as_json)
