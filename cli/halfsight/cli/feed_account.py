"""`halfsight feed`: an account's life, and its move to another device."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from halfsight.cli import identity, options, output
from halfsight.cli.feed_session import command
from halfsight.cli.frame import examples, run
from halfsight.errors import ConflictError, InvalidInputError

if TYPE_CHECKING:
    from halfsight.clients.feed import FeedClient

app = typer.Typer()

_PASSPHRASE = "HALFSIGHT_PASSPHRASE"


@app.command(epilog=examples("halfsight feed register ana --profile profile.json --invitation ..."))
def register(
    name: Annotated[str, Argument(help="The name that others will follow.")],
    invitation: identity.Invitation = None,
    new_keys: identity.NewKeys = False,
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """Make keys on this device, and join a deployment."""
    from halfsight.clients.feed import FeedClient

    pinned = identity.load_profile(profile, home)
    account = identity.new_account(home, name, new_keys=new_keys)

    async def join() -> None:
        async with FeedClient.connect(pinned, account) as feed:
            await feed.register(invitation)

    run(join())
    identity.remember(pinned, home)
    fields = {"name": name, "fingerprint": account.fingerprint, "protocol": account.protocol}
    output.write_record(fields, as_json)


@command(app, "status")
async def status(feed: "FeedClient", as_json: options.Json = False) -> None:
    """Show your fingerprint and your standing."""
    following = await feed.following()
    fields = {
        "name": feed.account.name,
        "fingerprint": feed.account.fingerprint,
        "protocol": feed.profile.protocol,
        "following": sum(not contact.waiting for contact in following),
        "followers": len(await feed.followers()),
        "requests": len(await feed.requests()),
        "contributing": await feed.contributing(),
        "keys": feed.account.path,
    }
    output.write_record(fields, as_json)


@command(app, "delete-account --yes")
async def delete_account(
    feed: "FeedClient", yes: Annotated[bool, Option("--yes", help="Confirm it.")] = False
) -> None:
    """Delete your account and all it uploaded, for good."""
    if not yes:
        raise InvalidInputError(
            f"deleting {feed.account.name} and all its posts cannot be undone; add --yes to go on"
        )
    await feed.delete_account()
    output.note(
        f"Deleted. The keys, which a kNN account may share, are still in {feed.account.path}"
    )


@app.command(epilog=examples("halfsight feed export ana.halfsight"))
def export(
    file: Annotated[Path, Argument(help="A new file.")],
    account: options.Account = "default",
    home: options.Home = None,
) -> None:
    """Write your keys, pins and history under a passphrase.

    It is asked for, or taken from HALFSIGHT_PASSPHRASE.
    """
    from halfsight.clients.feed.transfer import Transfer
    from halfsight.wire.profile import write_file

    if file.exists():
        raise ConflictError(f"{file} already exists; choose another name")
    transfer = Transfer.of(identity.load_account(home, account), identity.folder_of(home, account))
    write_file(file, transfer.lock(_passphrase(twice=True)))
    output.note(f"Wrote {file}. On the other device, run `halfsight feed import` on it.")


@app.command(
    "import", epilog=examples("halfsight feed import ana.halfsight --profile profile.json")
)
def import_(
    file: Annotated[Path, Argument(help="What `halfsight feed export` wrote.")],
    profile: options.Profile = None,
    home: options.Home = None,
) -> None:
    """Bring an exported account to this device.

    The passphrase is asked for, or taken from HALFSIGHT_PASSPHRASE.
    """
    from halfsight.clients.feed.transfer import Transfer
    from halfsight.wire.profile import read_file

    pinned = identity.load_profile(profile, home) if profile else None
    transfer = Transfer.unlock(read_file(file), _passphrase(twice=False))
    folder = options.account_folder(home, transfer.account.name)
    transfer.account.save(folder / identity.ACCOUNT_FILE)
    transfer.restore(folder)
    if pinned:
        identity.remember(pinned, home)
    output.note(f"Imported {transfer.account.name}, fingerprint {transfer.account.fingerprint}.")


def _passphrase(*, twice: bool) -> str:
    return os.environ.get(_PASSPHRASE) or str(
        typer.prompt("Passphrase", hide_input=True, confirmation_prompt=twice, err=True)
    )
