"""What the kNN commands have in common."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from halfsight.cli import identity, output
from halfsight.cli.admin import load_admin
from halfsight.errors import InvalidInputError
from halfsight.knn import defaults, shape

if TYPE_CHECKING:
    from halfsight.clients.account import Account
    from halfsight.clients.blocking import Blocking
    from halfsight.wire.profile import Profile

DEFAULT_K = defaults.K
DEFAULT_METHOD = shape.Method.SHUFFLE_SELECT

Dataset = Annotated[str, Argument(metavar="DATASET", help="The data set's name.")]
K = Annotated[int, Option("-k", "--k", metavar="N", help="How many neighbours vote.")]
Method = Annotated[
    shape.Method, Option("--method", help="How to find the neighbours. All give the same answer.")
]
NoDealer = Annotated[
    bool, Option("--no-dealer", help="Run Alice and Bob alone, on oblivious transfer.")
]
Shards = Annotated[
    int,
    Option(
        min=0,
        max=64,
        metavar="N",
        show_default=False,
        help="Spread the rows over N workers in each of two local Ray clusters.",
    ),
]
TopItems = Annotated[
    int | None, Option("--top-items", metavar="N", help="Keep only the N most liked items.")
]
AdminKey = Annotated[
    Path | None,
    Option(
        "--admin-key",
        envvar="HALFSIGHT_ADMIN_KEY",
        metavar="FILE",
        help="Act with the kNN admin key, in place of an account that has the admin right.",
    ),
]
Like = Annotated[
    list[str] | None, Option("--like", metavar="ITEM", help="A liked item. Repeat it for more.")
]
LikesFrom = Annotated[
    Path | None,
    Option("--from", metavar="FILE", help="One person's likes: a list, or Facebook's pages JSON."),
]
NoLikes = Annotated[bool, Option("--no-likes", help="The profile likes nothing.")]


def note_skipped(count: int) -> None:
    if count:
        output.note(f"Users skipped for having no label: {count:,}")


def note_ignored(count: int) -> None:
    if count:
        output.note(f"Likes ignored for being outside the catalogue: {count:,}")


def connect(
    profile: Path | None, home: Path | None, account: str, admin_key: Path | None = None
) -> "Blocking":
    """A blocking `KnnClient` for the named account, or for the admin key if there is one."""
    if admin_key:
        return connect_as(*load_admin(admin_key, profile, home)[:2])
    return connect_as(identity.load_profile(profile, home), identity.load_account(home, account))


def connect_as(profile: "Profile", account: "Account") -> "Blocking":
    from halfsight.clients.blocking import Blocking
    from halfsight.clients.knn import KnnClient

    return Blocking(KnnClient.connect(profile, account))


def one_profile(like: list[str] | None, file: Path | None, no_likes: bool) -> list[str]:
    """The likes that `Like` and `LikesFrom` give. An empty profile has to be asked for."""
    from halfsight.clients.files import read_profile

    if no_likes == bool(like or file):
        raise InvalidInputError("give the likes with --like or --from, or else say --no-likes")
    return (like or []) + (read_profile(file) if file else [])
