"""The account that a command acts as. One account's keys serve both jobs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from halfsight.cli import options
from halfsight.errors import NotFoundError

if TYPE_CHECKING:
    from halfsight.clients.account import Account

Invitation = Annotated[
    str | None,
    Option(
        "--invitation",
        envvar="HALFSIGHT_INVITATION",
        metavar="TEXT",
        help="From the admin. Not needed where registration is open.",
    ),
]


def account_file(home: Path | None, name: str) -> Path:
    return options.account_folder(home, name) / "account.json"


def load_account(home: Path | None, name: str) -> "Account":
    from halfsight.clients.account import Account

    if not (path := account_file(home, name)).exists():
        raise NotFoundError(
            f"there is no account {name!r} in {path.parent.parent}; choose one with --account, "
            "or register first"
        )
    return Account.load(path)


def new_account(home: Path | None, name: str) -> "Account":
    """The keys to register with. They are saved first, so that a lost reply loses no account."""
    from halfsight.clients.account import Account

    if not (path := account_file(home, name)).exists():
        Account.generate(name).save(path)
    return Account.load(path)
