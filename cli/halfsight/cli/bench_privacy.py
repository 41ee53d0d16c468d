"""`halfsight bench privacy`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from halfsight.cli import knn_options, options
from halfsight.cli.bench import OUT, Out, publish
from halfsight.cli.frame import examples
from halfsight.errors import InvalidInputError

app = typer.Typer()


@app.command(
    epilog=examples(
        "halfsight bench privacy",
        "halfsight bench privacy community --likes likes.csv --labels labels.csv",
        "halfsight bench privacy community --noise 0.02 --noise 0.2 --pairs 15",
    )
)
def privacy(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="A folder as `feed evaluate` reads.")
    ] = None,
    likes: Annotated[Path | None, Option(metavar="FILE", help="Users' likes, for kNN.")] = None,
    labels: Annotated[Path | None, Option(metavar="FILE", help="Their labels.")] = None,
    label_column: options.LabelColumn = None,
    top_items: knn_options.TopItems = None,
    people: Annotated[
        int,
        Option(min=40, max=512, metavar="N", help="Contributors to the feed. kNN takes 2N rows."),
    ] = 256,
    targets: Annotated[
        int, Option(min=3, max=100, metavar="N", help="People whose change is caught alone.")
    ] = 8,
    pairs: Annotated[
        int, Option(min=1, max=100, metavar="N", help="Pairs of releases to average.")
    ] = 5,
    noises: Annotated[
        list[float] | None,
        Option("--noise", metavar="X", help="A deviation to try. Default: 0.003, 0.03, 0.3."),
    ] = None,
    day_first: options.DayFirst = None,
    out: Out = OUT,
    as_json: options.Json = False,
) -> None:
    """Measure what each server recovers from its recorded view, and what releases show.

    It runs on throwaway servers of its own. With no files it measures both jobs on generated
    data. With files, it measures the jobs that they are for.
    """
    from halfsight.bench import generate
    from halfsight.bench.knn_evaluate import Task
    from halfsight.bench.privacy.measure import Plan, measure
    from halfsight.bench.privacy.releases import NOISES
    from halfsight.clients.files import read_community, read_labels, read_likes

    if not all(0 <= noise <= 10 for noise in noises or ()):
        raise InvalidInputError("--noise must be from 0 to 10")
    plan = Plan(people, targets, pairs, sorted({0, *(noises or NOISES)}))
    community = read_community(folder, day_first=day_first) if folder else None
    task, source = None, " and ".join(str(path) for path in (folder, likes) if path)
    if likes or labels or label_column or top_items:
        if not (likes and labels):
            raise InvalidInputError("to use your own profiles, give both --likes and --labels")
        task = Task.of(read_likes(likes), read_labels(labels, label_column), {}, top_items)
        knn_options.note_skipped(task.skipped)
    elif not folder:
        community = generate.community(users=people, reposts=8, posts=40)
        made = generate.likes(2 * people, 600, queries=0)
        task, source = Task.of(made.rows, made.labels, {}), "a generated community and likes"
    publish(lambda progress: measure(community, task, source, plan, progress), out, as_json)
