"""`halfsight bench`: measuring through real servers, beside systems that have no privacy."""

import tempfile
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from halfsight.cli import options, output
from halfsight.cli.frame import examples, run

if TYPE_CHECKING:
    from halfsight.bench.report import Report
    from halfsight.clients.progress import Progress

app = typer.Typer(help="Measure speed, quality and privacy, and write tables, JSON and plots.")

OUT = Path("bench-results")
Out = Annotated[Path, Option("--out", metavar="DIR", help="Where the JSON and the plots go.")]


def publish(
    work: "Callable[[Progress], Coroutine[Any, Any, Report]]", out: Path, as_json: bool
) -> None:
    """Run a benchmark, print what it found, and write its files."""
    from halfsight.bench import plots
    from halfsight.bench.report import machine

    out.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out).close()  # fail now, and not after minutes of work
    with output.progress() as progress:
        report = run(work(progress))
    path = out / f"{report.name}.json"
    output.save_json(path, report.as_json())
    paths = [path, *plots.save(report, out)]
    if as_json:
        output.write_json(report.as_json())
    else:
        output.write_line(f"Data: {report.data}\nMachine: {machine()}")
        for table in report.tables:
            output.write_line("")
            output.write_table(*table.shown(), title=table.title)
            for note in table.notes:
                output.console().print(output.safe(note), style="dim", width=100)
    output.note(f"\nWrote {', '.join(map(str, paths))}")


@app.command(
    epilog=examples(
        "halfsight bench feed",
        "halfsight bench feed community --protocol blind \\",
        "    --peer-command 'python other_ranker.py {data}'",
    )
)
def feed(
    folder: Annotated[
        Path | None,
        Argument(metavar="[DIR]", help="A folder as `feed evaluate` reads. Default: generated."),
    ] = None,
    protocol: Annotated[
        Literal["blind", "split", "both"], Option(help="Which protocols to run.")
    ] = "both",
    peer_commands: Annotated[
        list[str] | None,
        Option(
            "--peer-command",
            metavar="COMMAND",
            help="Another system, which prints JSON with map and train_s. {data} is the folder.",
        ),
    ] = None,
    posts: Annotated[
        int, Option(min=40, max=2000, metavar="N", help="Posts to measure a user's costs over.")
    ] = 1000,
    day_first: options.DayFirst = None,
    out: Out = OUT,
    as_json: options.Json = False,
) -> None:
    """Compare blind and split with other rankers, and measure a user's costs."""
    from halfsight.bench import feed_bench, generate
    from halfsight.bench.peers import Peer
    from halfsight.clients.files import read_community, write_community
    from halfsight.wire.profile import FeedProtocol

    peers = Peer.all_of(peer_commands or [])
    protocols = [each for each in FeedProtocol if protocol in (each, "both")]
    if folder:
        community = read_community(folder, day_first=day_first)
    else:
        community = generate.community(users=120, reposts=8, words=15)
    source = (
        f"{folder or 'a generated community'}, {len(community.users):,} users and "
        f"{len(community.posts):,} posts"
    )
    with tempfile.TemporaryDirectory(prefix="halfsight-") as scratch:
        if peers and not folder:
            write_community(community, scratch)
        where = str(folder or scratch)
        publish(
            lambda progress: feed_bench.measure(
                community, source, protocols, peers, folder=where, posts=posts, progress=progress
            ),
            out,
            as_json,
        )


@app.command(
    epilog=examples(
        "halfsight bench scale",
        "halfsight bench scale --case timeline --case remove-follower --size 10",
    )
)
def scale(
    cases: Annotated[
        list[str] | None,
        Option("--case", metavar="NAME", help="Run this case. Repeat it for more. Default: all."),
    ] = None,
    size: Annotated[
        float, Option(min=0.001, max=100, metavar="X", help="Multiply every usual size by X.")
    ] = 1,
    listing: Annotated[bool, Option("--list", help="List the cases, and run none.")] = False,
    out: Out = OUT,
    as_json: options.Json = False,
) -> None:
    """Time everyday operations at their usual size and at ten times it."""
    from halfsight.bench import scale

    if listing:
        output.write_table(["case", "what it times"], scale.CASES.items(), as_json)
    else:
        chosen = scale.choose(cases or [])
        publish(lambda progress: scale.measure(chosen, size, progress), out, as_json)
