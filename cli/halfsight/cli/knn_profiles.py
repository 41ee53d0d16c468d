"""`halfsight knn`: the commands that enrol, update and withdraw profiles."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from halfsight.cli import knn_options, options, output
from halfsight.cli.frame import examples
from halfsight.cli.knn_options import connect
from halfsight.errors import InvalidInputError

app = typer.Typer()


def _upload(
    context: typer.Context,
    dataset: knn_options.Dataset,
    like: knn_options.Like = None,
    likes_from: knn_options.LikesFrom = None,
    no_likes: knn_options.NoLikes = False,
    label: Annotated[str | None, Option(metavar="CLASS", help="The one profile's label.")] = None,
    user: Annotated[
        str | None, Option(metavar="ID", help="Whose profile it is, if not the account's own.")
    ] = None,
    likes: Annotated[
        Path | None, Option(metavar="FILE", help="Many users' likes: user,item.")
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Their labels, in enrolment order: user,label.")
    ] = None,
    label_column: options.LabelColumn = None,
    account: options.Account = "default",
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """Both `enroll` and `update`, which differ only in the client's method."""
    from halfsight.clients.files import read_labels, read_likes
    from halfsight.clients.knn.catalogue import labelled_rows

    updating, skipped = context.info_name == "update", 0
    if likes and labels and not (like or likes_from or no_likes or label or user):
        rows, skipped = labelled_rows(read_likes(likes), read_labels(labels, label_column))
        with connect(profile, home, account) as knn, output.progress() as report:
            done = (knn.update_many if updating else knn.enroll_many)(
                dataset, rows, progress=report
            )
    elif label and not (likes or labels):
        own = knn_options.one_profile(like, likes_from, no_likes)
        with connect(profile, home, account) as knn:
            done = (knn.update if updating else knn.enroll)(dataset, own, label, user=user)
    else:
        raise InvalidInputError(
            "give either one profile, with --label and --like or --from, "
            "or many, with --likes and --labels"
        )
    if as_json:
        output.write_json(vars(done) | {"skipped_users": skipped})
    output.note(f"Profiles {'updated' if updating else 'enrolled'} in {dataset}: {done.rows:,}")
    knn_options.note_skipped(skipped)
    knn_options.note_ignored(done.ignored_items)


for _name in "enroll", "enrol":
    app.command(
        _name,
        hidden=_name == "enrol",
        help="Add one profile, or a file of them: all or none. Only shares leave this device.",
        epilog=examples(
            "halfsight knn enroll pages --like Chess --like Jazz --label owl",
            'halfsight knn enroll pages --from "pages_you\'ve_liked.json" --label owl',
            "halfsight knn enroll pages --likes likes.csv --labels labels.csv",
        ),
    )(_upload)

app.command(
    "update",
    help="Replace enrolled profiles. Each keeps its place in the order that breaks ties.",
    epilog=examples(
        "halfsight knn update pages --like Chess --label lark",
        "halfsight knn update pages --likes likes.csv --labels labels.csv",
    ),
)(_upload)


@app.command(
    epilog=examples("halfsight knn withdraw pages", "halfsight knn withdraw pages --user u17")
)
def withdraw(
    dataset: knn_options.Dataset,
    user: Annotated[
        list[str] | None,
        Option(metavar="ID", help="A user whom this account enrolled. Repeat it for more."),
    ] = None,
    users: Annotated[Path | None, Option(metavar="FILE", help="Such users, one a line.")] = None,
    account: options.Account = "default",
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """Remove the account's own profile, or the users named, from both servers."""
    from halfsight.clients.files import read_list

    named = set(user or []).union(read_list(users) if users else [])
    with connect(profile, home, account) as knn:
        if user or users:
            knn.withdraw_many(dataset, named)
        else:
            knn.withdraw(dataset)
    rows = len(named) if user or users else 1
    if as_json:
        output.write_json({"rows": rows})
    output.note(f"Profiles withdrawn from {dataset}: {rows:,}")
