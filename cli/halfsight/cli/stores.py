"""`halfsight backup`, `restore` and `move`, which an operator runs on a role's own host."""

from pathlib import Path
from typing import Annotated

import typer

from halfsight.cli import output
from halfsight.cli.frame import examples

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(help="The role's folder, which holds its config.toml.")]


@app.command(epilog=examples("halfsight backup deployment/alice alice-monday.db"))
def backup(folder: Folder, file: Annotated[Path, typer.Argument(help="A new file.")]) -> None:
    """Copy a role's store to a file, while the server runs or not."""
    from halfsight.servers.common import backups
    from halfsight.servers.common.home import Home

    backups.backup(home := Home.open(folder), file)
    output.note(f"Wrote {file}. It holds {home.role}'s shares, so keep it from the other roles.")


@app.command(epilog=examples("halfsight restore deployment/alice alice-monday.db --replace"))
def restore(
    folder: Folder,
    file: Annotated[Path, typer.Argument(help="A backup of this role.")],
    replace: Annotated[bool, typer.Option("--replace", help="Drop the present store.")] = False,
) -> None:
    """Make a backup the store of a stopped role."""
    from halfsight.servers.common import backups
    from halfsight.servers.common.home import Home

    backups.restore(home := Home.open(folder), file, replace=replace)
    output.note(f"Restored. Start {home.role}: it reconciles with its peer before it answers.")


@app.command(epilog=examples("halfsight move deployment/sp --to postgresql://sp@db.example.org/sp"))
def move(
    folder: Folder,
    to: Annotated[
        str,
        typer.Option(
            envvar="HALFSIGHT_MOVE_TO", metavar="URL", help="An empty database for this role alone."
        ),
    ],
) -> None:
    """Copy a stopped role's store to another database, and point its config there."""
    from halfsight.servers.common import backups
    from halfsight.servers.common.home import Home

    backups.move(home := Home.open(folder), to)
    output.note(f"Moved. Start {home.role}, and delete the old store once it serves.")
