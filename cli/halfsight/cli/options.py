"""Options that several commands share, and the places that they default to."""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

from halfsight.errors import InvalidInputError, NotFoundError

PROFILE_FILE = "profile.json"

Profile = Annotated[
    Path | None,
    Option(
        "--profile",
        envvar="HALFSIGHT_PROFILE",
        metavar="FILE",
        help=f"The deployment's client profile. Default: {PROFILE_FILE} in the home folder.",
    ),
]
Home = Annotated[
    Path | None,
    Option(
        "--home",
        envvar="HALFSIGHT_HOME",
        metavar="DIR",
        help="Where keys and history are kept. Default: the platform's data folder.",
    ),
]
Account = Annotated[
    str,
    Option("--account", envvar="HALFSIGHT_ACCOUNT", metavar="NAME", help="The account to act as."),
]
Json = Annotated[bool, Option("--json", help="Print JSON, one value a line.")]
Stats = Annotated[
    Path | None, Option("--stats", metavar="FILE", help="Write measurements here, as JSON.")
]
LabelColumn = Annotated[
    str | None, Option("--label-column", metavar="NAME", help="The column that holds the labels.")
]
DayFirst = Annotated[
    bool | None,
    Option("--day-first/--month-first", help="How to read a date such as 01/02/2024."),
]


def home_folder(home: Path | None) -> Path:
    from platformdirs import user_data_path

    return home.expanduser() if home else user_data_path("halfsight", appauthor=False)


def account_folder(home: Path | None, account: str) -> Path:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", account):
        raise InvalidInputError(
            f"{account!r} cannot name an account: use up to 64 letters, digits and . _ @ -"
        )
    return home_folder(home) / "accounts" / account


def profile_path(profile: Path | None, home: Path | None) -> Path:
    path = profile.expanduser() if profile else home_folder(home) / PROFILE_FILE
    if not path.exists():
        raise NotFoundError(
            f"no client profile at {path}; pass your deployment's with --profile, "
            "or make a deployment with `halfsight init`"
        )
    return path
