"""`halfsight admin`: invitations, rights and accounts, for the holder of a job's admin key."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from halfsight.cli import options, output
from halfsight.cli.frame import examples, run
from halfsight.errors import DeniedError

if TYPE_CHECKING:
    from halfsight.clients.account import Account
    from halfsight.clients.admin import AdminClient
    from halfsight.wire.profile import Job, Profile
    from halfsight.wire.rights import Right

app = typer.Typer(help="Invite people, and manage their accounts.")

T = TypeVar("T")

Key = Annotated[
    Path,
    typer.Option(
        "--admin-key",
        envvar="HALFSIGHT_ADMIN_KEY",
        metavar="FILE",
        help="The admin key of the kNN job or of the feed. It decides which is meant.",
    ),
]
Name = Annotated[str, typer.Argument(help="The account's name.")]
Days = Annotated[float, typer.Option(help="How long the invitation lasts.")]
_RIGHTS = "Any of enrol, bulk, ask, admin and consumer, with commas between, or none."
_BUDGET = "How many queries the account may make in all."


@app.command(
    epilog=examples(
        "halfsight admin invite --admin-key feed-admin.key --count 20",
        "halfsight admin invite --admin-key knn-admin.key --rights ask --budget 1000",
    )
)
def invite(
    key: Key,
    rights: Annotated[str, typer.Option(help=_RIGHTS)] = "enrol",
    budget: Annotated[int, typer.Option(help=_BUDGET)] = 0,
    days: Days = 7,
    count: Annotated[int, typer.Option(min=1, help="How many to make.")] = 1,
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """Print invitations, one a line. Each admits one account, so hand it over in private."""
    from halfsight.clients import admin

    pinned, account, job = load_admin(key, profile, home)
    given = _rights(rights)
    for _ in range(count):
        _print(admin.invite(pinned, account, job, given, budget=budget, days=days), as_json)
    if "ask" in given.names and not budget:
        output.note("The query budget is 0, so these accounts cannot ask yet; see --budget.")


@app.command(epilog=examples("halfsight admin accounts --admin-key knn-admin.key"))
def accounts(
    key: Key,
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """List the accounts, with their rights and budgets."""
    rows = [
        (a.name, a.rights.names, a.budget, a.spent, a.revoked, a.keys.fingerprint)
        for a in _ask(key, profile, home, lambda admin: admin.accounts())
    ]
    header = ("name", "rights", "budget", "spent", "revoked", "fingerprint")
    output.write_table(header, rows, as_json)


@app.command(epilog=examples("halfsight admin grant ada --admin-key knn-admin.key --budget 5000"))
def grant(
    name: Name,
    key: Key,
    rights: Annotated[str | None, typer.Option(help=_RIGHTS)] = None,
    budget: Annotated[int | None, typer.Option(help=_BUDGET)] = None,
    profile: options.Profile = None,
    home: options.Home = None,
) -> None:
    """Replace an account's rights, its query budget or both."""
    given = None if rights is None else _rights(rights)
    _ask(key, profile, home, lambda admin: admin.set_rights(name, given, budget))
    output.note(f"Changed the rights of {name}.")


@app.command(epilog=examples("halfsight admin revoke ada --admin-key feed-admin.key"))
def revoke(
    name: Name, key: Key, profile: options.Profile = None, home: options.Home = None
) -> None:
    """Refuse all of an account's calls. Its name and uploads stay."""
    _ask(key, profile, home, lambda admin: admin.revoke(name))
    output.note(f"Revoked {name}.")


@app.command(epilog=examples("halfsight admin reset-keys ada --admin-key feed-admin.key"))
def reset_keys(
    name: Name,
    key: Key,
    days: Days = 7,
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """Revoke a lost device's keys, and print an invitation that gives the account new ones."""
    _print(_ask(key, profile, home, lambda admin: admin.reset_keys(name, days=days)), as_json)
    output.note(f"The old keys are revoked. On the new device, register as {name} with this.")


@app.command(epilog=examples("halfsight admin remove ada --admin-key feed-admin.key --yes"))
def remove(
    name: Name,
    key: Key,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    profile: options.Profile = None,
    home: options.Home = None,
) -> None:
    """Delete an account and all that it uploaded, from both servers."""
    if not yes:
        typer.confirm(f"Delete {output.safe(name)} and all its uploads?", abort=True, err=True)
    _ask(key, profile, home, lambda admin: admin.remove(name))
    output.note(f"Removed {name}.")


def load_admin(
    key: Path, profile: Path | None, home: Path | None
) -> "tuple[Profile, Account, Job]":
    """The profile, the admin key as an account, and the job that pins this key."""
    from halfsight.clients.account import Account
    from halfsight.servers.common.keys import load_admin_key
    from halfsight.wire.profile import Profile

    pinned = Profile.load(options.profile_path(profile, home))
    account = Account.admin(load_admin_key(key))
    for job in pinned.jobs:
        if job.admin_key == account.keys.public.signing:
            return pinned, account, job.job
    raise DeniedError(f"{key} is not an admin key of deployment {pinned.deployment}")


def _ask(
    key: Path,
    profile: Path | None,
    home: Path | None,
    work: "Callable[[AdminClient], Awaitable[T]]",
) -> T:
    from halfsight.clients.admin import AdminClient

    pinned, account, job = load_admin(key, profile, home)

    async def connected() -> T:
        async with AdminClient.connect(pinned, account, job=job) as admin:
            return await work(admin)

    return run(connected())


def _rights(text: str) -> "Right":
    from halfsight.wire.rights import Right

    return Right.named(text.replace(",", " ").split())


def _print(invitation: str, as_json: bool) -> None:
    if as_json:
        output.write_json({"invitation": invitation})
    else:
        output.write_line(invitation)
