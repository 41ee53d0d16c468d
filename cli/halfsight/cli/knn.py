"""`halfsight knn`: the group, and its commands for an account."""

from typing import Annotated

import typer

from halfsight.cli import identity, options, output
from halfsight.cli.frame import examples
from halfsight.cli.knn_options import connect, connect_as

app = typer.Typer(help="Label a profile by its nearest neighbours, with no server seeing either.")


@app.command(epilog=examples("halfsight knn register ada --profile profile.json --invitation TEXT"))
def register(
    name: Annotated[str, typer.Argument(help="The account's name.")],
    invitation: identity.Invitation = None,
    new_keys: identity.NewKeys = False,
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """Join the kNN deployment, making keys on this device if the account has none."""
    pinned = identity.load_profile(profile, home)
    with connect_as(pinned, identity.new_account(home, name, new_keys=new_keys)) as knn:
        knn.register(invitation)
        found = knn.status()
    identity.remember(pinned, home)
    output.write_record(
        {"name": name, "rights": found.rights.names, "budget": found.budget}, as_json
    )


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
        name = knn.account.name
        if not yes:
            typer.confirm(f"Delete {name} and all its profiles?", abort=True, err=True)
        knn.delete_account()
    output.note(f"Deleted {name} from the kNN servers. Its keys stay on this device.")
