"""The accounts in the home folder. One account's keys serve both jobs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from halfsight.cli import options
from halfsight.errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from halfsight.clients.account import Account
    from halfsight.wire.profile import Profile

ACCOUNT_FILE = "account.json"

Invitation = Annotated[
    str | None,
    typer.Option(
        "--invitation",
        envvar="HALFSIGHT_INVITATION",
        metavar="TEXT",
        help="From the admin. Not needed where registration is open.",
    ),
]
NewKeys = Annotated[
    bool, typer.Option("--new-keys", help="Replace this device's keys, after an admin's reset.")
]


def folder_of(home: Path | None, account: str) -> Path:
    """The named account's folder. With no name, that of the only account there is."""
    folder = options.account_folder(home, account)
    if (folder / ACCOUNT_FILE).exists():
        return folder
    names = sorted(path.parent.name for path in folder.parent.glob(f"*/{ACCOUNT_FILE}"))
    if account != "default" or not names:
        wanted = "account" if account == "default" else f"account {account!r}"
        raise NotFoundError(f"no {wanted} in {folder.parent}; register or import one first")
    if len(names) > 1:
        raise InvalidInputError(f"choose an account with --account: {', '.join(names)}")
    return folder.parent / names[0]


def load_account(home: Path | None, account: str) -> "Account":
    from halfsight.clients.account import Account

    return Account.load(folder_of(home, account) / ACCOUNT_FILE)


def new_account(home: Path | None, name: str, *, new_keys: bool = False) -> "Account":
    """Keys are saved before they are registered, so that an interrupted command loses nothing."""
    from halfsight.clients.account import Account

    path = options.account_folder(home, name) / ACCOUNT_FILE
    if path.exists() and not new_keys:
        return Account.load(path)
    if path.exists():
        old = Account.load(path)
        old.save(path.with_suffix(f".{old.fingerprint[:9].replace(' ', '')}.json"))
    account = Account.generate(name)
    account.save(path, replace=new_keys)
    return account


def load_profile(profile: Path | None, home: Path | None) -> "Profile":
    from halfsight.wire.profile import Profile

    return Profile.load(options.profile_path(profile, home))


def remember(profile: "Profile", home: Path | None) -> None:
    """Make this the default profile, if the home folder has none."""
    if not (path := options.home_folder(home) / options.PROFILE_FILE).exists():
        profile.save(path)
