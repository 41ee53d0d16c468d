"""`halfsight knn evaluate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from halfsight.cli import knn_options, options, output
from halfsight.cli.frame import examples, run

app = typer.Typer()


@app.command(
    epilog=examples(
        "halfsight knn evaluate --likes likes.csv --labels labels.csv --queries new.csv",
        "halfsight knn evaluate --likes likes.csv --labels labels.csv --queries new.csv \\",
        "    -k 16 --truth truth.csv --top-items 5000 --stats stats.json",
    )
)
def evaluate(
    likes: Annotated[Path, Option(metavar="FILE", help="The training users' likes: user,item.")],
    labels: Annotated[
        Path, Option(metavar="FILE", help="Their labels, in enrolment order: user,label.")
    ],
    queries: Annotated[Path, Option(metavar="FILE", help="The likes of the users to classify.")],
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="The queries' true labels, to report accuracy.")
    ] = None,
    k: knn_options.K = knn_options.DEFAULT_K,
    method: knn_options.Method = knn_options.DEFAULT_METHOD,
    top_items: knn_options.TopItems = None,
    no_dealer: knn_options.NoDealer = False,
    shards: knn_options.Shards = 0,
    label_column: options.LabelColumn = None,
    stats: options.Stats = None,
    as_json: options.Json = False,
) -> None:
    """Classify a file of queries on throwaway servers, and print user,label."""
    from halfsight.bench import knn_evaluate
    from halfsight.clients.files import read_labels, read_likes
    from halfsight.deploy.local import local_deployment
    from halfsight.wire.profile import Job

    task = knn_evaluate.Task.of(
        read_likes(likes), read_labels(labels, label_column), read_likes(queries), top_items
    )
    true_labels = read_labels(truth, label_column) if truth else None
    servers = local_deployment(jobs=[Job.KNN], dealer=not no_dealer, workers=shards)
    singles = knn_evaluate.SINGLES if stats else 0
    with output.progress() as report:
        result = run(
            knn_evaluate.evaluate(task, servers, k, method, singles=singles, progress=report)
        )

    output.write_csv(["user", "label"], result.labels.items(), as_json)
    output.note(
        f"Enrolled {len(task.rows):,} profiles over {len(task.items):,} items in "
        f"{result.stats['enroll_s']:.1f} s, and classified {len(result.labels):,} queries in "
        f"{result.stats['batch_ms_per_query']:.1f} ms each."
    )
    knn_options.note_skipped(task.skipped)
    knn_options.note_ignored(sum(label.ignored_items for label in result.labels.values()))
    if true_labels is not None:
        right, known = result.score(true_labels)
        if known:
            result.stats["accuracy"] = right / known
            output.note(f"Accuracy: {right / known:.4f} ({right:,} of {known:,})")
        else:
            output.note(f"No accuracy: {truth} names none of the query users.")
    if stats:
        output.save_json(stats, result.stats)
