"""`halfsight feed`: contributing to the model, training it, and measuring it."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from halfsight.cli import admin, options, output
from halfsight.cli.feed_session import Refine, Why, command, show_page
from halfsight.cli.frame import examples, run
from halfsight.errors import InvalidInputError

if TYPE_CHECKING:
    from halfsight.clients.feed import FeedClient

app = typer.Typer()


class Protocol(StrEnum):
    BLIND = "blind"
    SPLIT = "split"


_OUTSIDE = "Mastodon statuses as JSON, or a table of post,author,time,text,reposted."
Rows = Annotated[int | None, Option(metavar="N", help="Rows of blind's table.")]
Dimensions = Annotated[int | None, Option(metavar="N", min=1, help="The length of a vector.")]
Rate = Annotated[float | None, Option(metavar="X", min=0, help="The learning rate.")]
Epochs = Annotated[int | None, Option(metavar="N", min=1, help="Passes over the samples.")]
Alpha = Annotated[float | None, Option(metavar="X", min=0, help="The weight of the publisher.")]
Regularisation = Annotated[float | None, Option(metavar="X", min=0, help="The weight decay.")]


@command(app, "contribute", "contribute --from statuses.json")
async def contribute(
    feed: "FeedClient",
    file: Annotated[
        Path | None,
        Option("--from", metavar="FILE", help=f"Also learn from another network. {_OUTSIDE}"),
    ] = None,
    day_first: options.DayFirst = None,
    as_json: options.Json = False,
) -> None:
    """Opt in to training the shared model.

    From then on, reading your timeline keeps your contribution up to date.
    """
    from halfsight.clients.files import read_timeline

    if file:
        await feed.observe(read_timeline(file, day_first=day_first))
    groups = await feed.contribute()
    if as_json:
        output.write_json({"reposts": groups})
    elif groups:
        output.note(f"You are contributing. Reposts used: {groups}.")
    else:
        output.note(
            "You have opted in. Nothing is sent until you repost some posts and not others."
        )


@command(app, "withdraw")
async def withdraw(feed: "FeedClient") -> None:
    """Opt out, and remove your contribution from both servers."""
    await feed.withdraw()
    output.note("Withdrawn. Models trained from now on do not use your reposts.")


@command(app, "rank home.json --why", "rank today.csv --history earlier.csv")
async def rank(
    feed: "FeedClient",
    file: Annotated[Path, Argument(help=_OUTSIDE)],
    history: Annotated[
        Path | None, Option(metavar="FILE", help="First learn from this file, on this device only.")
    ] = None,
    why: Why = False,
    refine: Refine = True,
    limit: Annotated[
        int | None, Option("--limit", "-n", metavar="N", min=1, help="Show only the best.")
    ] = None,
    day_first: options.DayFirst = None,
    as_json: options.Json = False,
) -> None:
    """Rank posts from another network. They stay on this device."""
    from halfsight.clients.files import read_timeline

    posts = read_timeline(file, day_first=day_first)
    if history:
        await feed.observe(read_timeline(history, day_first=day_first))
    page = await feed.rank(posts, why=why, refine=refine)
    page.posts[:] = page.posts[:limit]
    show_page(page, as_json, f"{file} holds no posts.", whole_ids=True)


@app.command(epilog=examples("halfsight feed train --admin-key feed-admin.key"))
def train(
    key: admin.Key,
    dimensions: Dimensions = None,
    rate: Rate = None,
    epochs: Epochs = None,
    alpha: Alpha = None,
    regularisation: Regularisation = None,
    profile: options.Profile = None,
    home: options.Home = None,
    as_json: options.Json = False,
) -> None:
    """As admin, train a model now and put it in service."""
    from halfsight.clients.feed import training
    from halfsight.clients.feed.recommender import Training

    pinned, account, _ = admin.load_admin(key, profile, home)
    settings = Training(None, dimensions, rate, epochs, alpha, regularisation)
    with output.progress() as report:
        trained = run(training.train(pinned, account, settings, report))
    output.write_record({"model": trained.model, **trained.details}, as_json)


@app.command(
    epilog=examples(
        "halfsight feed configure --admin-key feed-admin.key --rows 32768",
        "halfsight feed configure --admin-key feed-admin.key --words popular.txt",
    )
)
def configure(
    key: admin.Key,
    rows: Rows = None,
    words: Annotated[
        Path | None, Option(metavar="FILE", help="Split's popular words, one a line.")
    ] = None,
    profile: options.Profile = None,
    home: options.Home = None,
) -> None:
    """As admin, resize the table or set the word list."""
    from halfsight.clients.feed import training
    from halfsight.clients.feed.recommender import Training
    from halfsight.clients.files import read_list

    pinned, account, _ = admin.load_admin(key, profile, home)
    blind = str(pinned.feed.protocol) == Protocol.BLIND
    if (rows is not None, words is not None) != (blind, not blind):
        wanted = "--rows" if blind else "--words"
        raise InvalidInputError(f"this deployment runs {pinned.feed.protocol}: give {wanted} alone")
    run(training.configure(pinned, account, Training(rows), read_list(words) if words else ()))
    output.note("Done. Clients adapt at their next visit.")


@app.command(
    epilog=examples(
        "halfsight feed evaluate community > scores.csv",
        "halfsight feed evaluate community --protocol split --no-refine --stats stats.json",
    )
)
def evaluate(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="Holds the tables posts, follows, reposts and heldout.")
    ],
    protocol: Annotated[Protocol, Option(help="The recommender's protocol.")] = Protocol.BLIND,
    refine: Annotated[
        bool, Option("--refine/--no-refine", help="Refine the model on each user's own history.")
    ] = True,
    stats: options.Stats = None,
    rows: Rows = None,
    dimensions: Dimensions = None,
    rate: Rate = None,
    epochs: Epochs = None,
    alpha: Alpha = None,
    regularisation: Regularisation = None,
    workers: Annotated[
        int,
        Option(
            min=0, metavar="N", help="Train `blind` on N workers in each of two local Ray clusters."
        ),
    ] = 0,
    day_first: options.DayFirst = None,
    as_json: options.Json = False,
) -> None:
    """Measure ranking on a folder of posts and reposts.

    It replays them on throwaway servers, trains, and prints user,post,score for each held-out row.
    """
    from halfsight.bench import feed_evaluate
    from halfsight.clients.feed.recommender import Training
    from halfsight.clients.files import read_community
    from halfsight.deploy.local import local_deployment

    if stats and not stats.parent.is_dir():
        raise InvalidInputError(f"cannot write {stats}: {stats.parent} is not a folder")
    if workers and protocol is not Protocol.BLIND:
        raise InvalidInputError("only `blind` trains on workers; leave out --workers")
    community = read_community(folder, day_first=day_first)
    servers = local_deployment(jobs=["feed"], protocol=protocol.value, workers=workers)
    settings = Training(rows, dimensions, rate, epochs, alpha, regularisation)
    with output.progress() as report:
        result = run(
            feed_evaluate.evaluate(community, servers, settings, refine=refine, progress=report)
        )

    scored = zip(community.heldout, result.scores, strict=True)
    output.write_csv(("user", "post", "score"), ((r.user, r.post, s) for r, s in scored), as_json)
    for what, count in result.notes.items():
        output.note(f"{what.capitalize()}: {count:,}")
    figures = result.stats
    output.note(
        f"Replayed {len(community.posts):,} posts in {figures['replay_s']:.0f} s, trained in "
        f"{figures['train_s']:.0f} s and ranked in {figures['rank_s']:.0f} s."
    )
    if figures["map"] is not None:
        output.note(f"Mean average precision: {figures['map']:.4f}")
    if stats:
        output.save_json(stats, figures)
