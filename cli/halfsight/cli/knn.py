"""`halfsight knn`: the group, and its commands for an account."""

from typing import Annotated

import typer

from halfsight.cli import identity, options, output
from halfsight.cli.frame import examples
from halfsight.cli.knn_options import connect, connect_as

app = typer.Typer(help="Label a profile by its nearest neighbours, with no server seeing either.")


@app.command(epilog=examples("halfsight knn register --account ada --invitation TEXT"))
def register(
    invitation: identity.Invitation = None,
    account: options.Account = "default",
    profile: options.Profile = None,
    home: options.Home = None,
) -> None:
    """Join the kNN deployment, making keys on this device if the account has none."""
    options.profile_path(profile, home)
    with connect_as(profile, home, identity.new_account(home, account)) as knn:
        knn.register(invitation)
        rights = ", ".join(knn.status().rights.names) or "none"
    output.note(f"Registered {account}. Rights: {rights}.")


@app.command(epilog=examples("halfsight knn status --account ada"))
def status(
    account: options.Account = "default",
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """Show the account's rights, its query budget, and any profiles that a restore lost."""
    with connect(profile, home, account) as knn:
        found = knn.status()
    record = {
        "name": found.name,
        "rights": found.rights.names,
        "budget": found.budget,
        "spent": found.spent,
        "lost_profiles": found.lost_count,
        "lost_from": sorted({kind.partition(":")[2] for kind, _ in found.lost}),
    }
    output.write_record(record, as_json)


@app.command(epilog=examples("halfsight knn delete-account --account ada --yes"))
def delete_account(
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    account: options.Account = "default",
    profile: options.Profile = None,
    home: options.Home = None,
) -> None:
    """Remove the account, and every profile that it enrolled, from both servers."""
    with connect(profile, home, account) as knn:
        if not yes:
            typer.confirm(f"Delete {account} and all its profiles?", abort=True, err=True)
        knn.delete_account()
    output.note(f"Deleted {account} from the kNN servers. Its keys stay on this device.")
