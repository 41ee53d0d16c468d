"""`halfsight bench knn`."""

from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from halfsight.cli import knn_options, options
from halfsight.cli.admin import load_admin
from halfsight.cli.bench import OUT, Out, publish
from halfsight.cli.frame import examples
from halfsight.errors import InvalidInputError
from halfsight.knn.shape import Method

if TYPE_CHECKING:
    from halfsight.bench.knn_bench import Data
    from halfsight.bench.report import Report
    from halfsight.clients.progress import Progress

app = typer.Typer()


@app.command(
    epilog=examples(
        "halfsight bench knn",
        "halfsight bench knn --likes likes.csv --labels labels.csv --queries new.csv \\",
        "    --truth truth.csv --peer-command 'python other_knn.py -n {n} -k {k}'",
        "halfsight bench knn -n 8000 -k 32 --method shuffle-select --round-trip-ms 20",
        "halfsight bench knn -n 500 -k 16 --method sort-and-swap --one-row",
    )
)
def knn(
    likes: Annotated[
        Path | None, Option(metavar="FILE", help="Training users' likes. Default: generated data.")
    ] = None,
    labels: Annotated[Path | None, Option(metavar="FILE", help="Their labels.")] = None,
    queries: Annotated[Path | None, Option(metavar="FILE", help="The likes to classify.")] = None,
    truth: Annotated[Path | None, Option(metavar="FILE", help="The queries' true labels.")] = None,
    label_column: options.LabelColumn = None,
    top_items: knn_options.TopItems = None,
    sizes: Annotated[
        list[int] | None,
        Option("-n", min=1, metavar="N", help="Enrol the first N rows. Default: 500, 5000, 8000."),
    ] = None,
    ks: Annotated[
        list[int] | None, Option("-k", min=1, metavar="K", help="Neighbours. Default: 16, 32.")
    ] = None,
    methods: Annotated[
        list[Method] | None, Option("--method", help="Default: the first three.")
    ] = None,
    one_row: Annotated[
        bool,
        Option("--one-row", help="Also time one query on the paper's schedule: it takes minutes."),
    ] = False,
    repeats: Annotated[int, Option(min=1, metavar="N", help="Single queries to time.")] = 9,
    stream_seconds: Annotated[
        float | None,
        Option(
            min=0.001,
            metavar="S",
            help="Stream as many queries as would take this long singly; inf for all. "
            "Default: 90, and 3 for the paper's methods.",
        ),
    ] = None,
    peer_commands: Annotated[
        list[str] | None,
        Option(
            "--peer-command",
            metavar="COMMAND",
            help="Another system, which prints JSON with single_ms_median. {n} and {k} are filled.",
        ),
    ] = None,
    no_dealer: knn_options.NoDealer = False,
    shards: knn_options.Shards = 0,
    round_trip_ms: Annotated[
        float, Option(min=0, max=1000, metavar="MS", help="Delay the links between servers.")
    ] = 0,
    megabits: Annotated[
        float | None, Option(min=1, metavar="N", help="Hold those links to N Mbit/s.")
    ] = None,
    profile: Annotated[
        Path | None, Option(metavar="FILE", help="Aim at the running deployment of this profile.")
    ] = None,
    admin_key: Annotated[
        Path | None, Option(metavar="FILE", help="Its kNN admin key, to make a passing data set.")
    ] = None,
    out: Out = OUT,
    as_json: options.Json = False,
) -> None:
    """Measure the kNN paper's Table I for each method, beside other systems.

    Repeat -n, -k, --method or --peer-command to give several.
    """
    from halfsight.bench import knn_bench, knn_report
    from halfsight.bench.peers import Peer
    from halfsight.deploy.local import Shaping, local_deployment
    from halfsight.wire.profile import Job

    peers = Peer.all_of(peer_commands or [])
    shaping = Shaping(round_trip_ms, megabits) if round_trip_ms or megabits else None
    running = None
    if profile or admin_key:
        if not (profile and admin_key):
            raise InvalidInputError("a running deployment needs both --profile and --admin-key")
        if no_dealer or shards or shaping:
            raise InvalidInputError(
                "--no-dealer, --shards, --round-trip-ms and --megabits "
                "cannot change a running deployment"
            )
        running = knn_bench.Target(*load_admin(admin_key, profile, None)[:2])

    if likes or labels or queries or truth or label_column or top_items:
        data = _likes(likes, labels, queries, truth, label_column, top_items)
    else:
        data = knn_bench.Data.generated(max(sizes or knn_bench.SIZES))
    chosen = [*(methods or knn_bench.METHODS), *[Method.SORT_AND_SWAP_BY_ROW] * one_row]
    plan = knn_bench.Plan(
        sorted(set(sizes or knn_bench.sizes_for(len(data.task.rows)))),
        sorted(set(ks or knn_bench.KS)),
        list(dict.fromkeys(chosen)),
        repeats,
        stream_seconds,
        peers,
    )
    plan.check(data.task)

    def target() -> AbstractAsyncContextManager[knn_bench.Target]:
        if running:
            return nullcontext(running)
        servers = local_deployment([Job.KNN], dealer=not no_dealer, workers=shards, shaping=shaping)
        return knn_bench.started(servers)

    async def work(progress: "Progress") -> "Report":
        results = await knn_bench.measure(data, plan, target, progress)
        if running:
            servers = f"of the running deployment {running.profile.deployment}"
        else:
            servers = "on this machine, with " + ("no dealer" if no_dealer else "a dealer")
            servers += f", {shards} shards" if shards else ""
            servers += f", {round_trip_ms:g} ms round trips" if round_trip_ms else ""
            servers += f", {megabits:g} Mbit/s" if megabits else ""
        return knn_report.report(data, plan, results, servers)

    publish(work, out, as_json)


def _likes(
    likes: Path | None,
    labels: Path | None,
    queries: Path | None,
    truth: Path | None,
    label_column: str | None,
    top_items: int | None,
) -> "Data":
    from halfsight.bench.knn_bench import Data
    from halfsight.bench.knn_evaluate import Task
    from halfsight.clients.files import read_labels, read_likes

    if not (likes and labels and queries):
        raise InvalidInputError("to use your own data, give all of --likes, --labels and --queries")
    task = Task.of(
        read_likes(likes), read_labels(labels, label_column), read_likes(queries), top_items
    )
    knn_options.note_skipped(task.skipped)
    true_labels = read_labels(truth, label_column) if truth else {}
    return Data(task, true_labels, f"{likes}, {len(task.items):,} items")
