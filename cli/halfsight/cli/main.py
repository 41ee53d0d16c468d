"""The `halfsight` command: which modules' commands it has, and under which names.

Each module has a Typer `app`. To keep `--help` quick, it imports what its commands need inside
them.
"""

from importlib import import_module
from typing import Annotated, NamedTuple

import typer

from halfsight.cli import output
from halfsight.cli.frame import examples, reported


class Mount(NamedTuple):
    """A module's commands, under a group's name or at the top. Modules may share a group."""

    module: str
    group: str | None = None


MOUNTS: list[Mount] = [
    Mount("halfsight.cli.demo"),
    Mount("halfsight.cli.feed", "feed"),
    Mount("halfsight.cli.feed_account", "feed"),
    Mount("halfsight.cli.feed_people", "feed"),
    Mount("halfsight.cli.feed_model", "feed"),
    Mount("halfsight.cli.operate"),
    Mount("halfsight.cli.knn", "knn"),
    Mount("halfsight.cli.knn_datasets", "knn"),
    Mount("halfsight.cli.knn_profiles", "knn"),
    Mount("halfsight.cli.knn_labels", "knn"),
    Mount("halfsight.cli.knn_evaluate", "knn"),
    Mount("halfsight.cli.bench", "bench"),
    Mount("halfsight.cli.bench_knn", "bench"),
    Mount("halfsight.cli.bench_privacy", "bench"),
    Mount("halfsight.cli.soak", "soak"),
    Mount("halfsight.cli.admin", "admin"),
    Mount("halfsight.cli.stores"),
]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.write_line(f"halfsight {version('halfsight')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Personalisation in which no single server sees what people write or like."""


def build() -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        epilog=examples("halfsight demo", "halfsight knn evaluate --help"),
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # plain help starts in half the time
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    groups: dict[str | None, typer.Typer] = {None: app}
    for module, group in MOUNTS:
        commands = import_module(module).app
        for command in commands.registered_commands:  # or listings would cut the line short
            command.short_help = (command.callback.__doc__ or "").partition("\n")[0]
        if group in groups:
            groups[group].add_typer(commands)
        else:
            groups[group] = commands
            app.add_typer(commands, name=group, no_args_is_help=True, short_help=commands.info.help)
    return app


def main() -> None:
    with reported():
        build()(prog_name="halfsight")
