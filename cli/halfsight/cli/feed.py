"""`halfsight feed`: posting and reading."""

import sys
from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from halfsight.cli import options, output
from halfsight.cli.feed_session import Ids, Refine, Why, command, show_page, show_post, show_refusal
from halfsight.errors import InvalidInputError

if TYPE_CHECKING:
    from halfsight.clients.feed import FeedClient

app = typer.Typer(help="Post, follow and read a ranked timeline that no server can read.")

Limit = Annotated[int, Option("--limit", "-n", metavar="N", min=1, help="How many posts to show.")]


@command(app, 'post "Good morning, #chess"', "post - < letter.txt")
async def post(
    feed: "FeedClient",
    text: Annotated[str, Argument(help="The text, or - to read it from standard input.")],
    as_json: options.Json = False,
) -> None:
    """Publish to your followers, and print the id."""
    if text == "-":
        text = sys.stdin.buffer.read().decode(errors="surrogateescape").rstrip("\r\n")
    published = await feed.post(text)
    if as_json:
        output.write_json({"id": published})
    else:
        output.write_line(published)


@command(app, "posts", "posts --limit 100 --json")
async def posts(feed: "FeedClient", limit: Limit = 20, as_json: options.Json = False) -> None:
    """List your own posts, newest first."""
    own = await feed.posts(limit)
    for each in own:
        show_post(each, as_json)
    if not own:
        output.note("You have posted nothing from this device.")


@command(app, "delete 3f2a9c01d4")
async def delete(feed: "FeedClient", ids: Ids) -> None:
    """Delete your posts, and every repost of them."""
    await feed.delete_post(*ids)
    output.note("Deleted.")


@command(app, "repost 3f2a9c01d4")
async def repost(feed: "FeedClient", ids: Ids) -> None:
    """Repost, which also teaches your ranking."""
    await feed.repost(*ids)
    output.note("Reposted, to those of your followers who may already read the author.")


@command(app, "undo-repost 3f2a9c01d4")
async def undo_repost(feed: "FeedClient", ids: Ids) -> None:
    """Take back reposts."""
    await feed.undo_repost(*ids)
    output.note("The repost is undone.")


@command(app, "timeline --why", "timeline --newest --limit 50", "timeline --live --json")
async def timeline(
    feed: "FeedClient",
    newest: Annotated[bool, Option("--newest", help="All posts, newest first.")] = False,
    live: Annotated[bool, Option("--live", help="Posts as they come, until Ctrl-C.")] = False,
    again: Annotated[bool, Option("--again", help="The last visit's ranking again.")] = False,
    why: Why = False,
    refine: Refine = True,
    limit: Limit = 20,
    cursor: Annotated[str | None, Option(metavar="TEXT", help="Go on from a page.")] = None,
    after: Annotated[
        int | None, Option(min=0, metavar="N", help="With --live: go on after this position.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show the posts since your last visit, best first."""
    if newest + live + (again or why or not refine) > 1:
        raise InvalidInputError(
            "choose one timeline: ranked (with --why, --again or --no-refine), --newest or --live"
        )
    if (after is not None and not live) or (cursor and live):
        raise InvalidInputError(
            "--live goes on with --after, and the other timelines with --cursor"
        )
    if live:
        start = await feed.sync() if after is None else after
        output.note("Waiting for posts. Ctrl-C stops.")
        async with aclosing(feed.live(start, on_refusal=show_refusal)) as stream:
            async for each in stream:
                show_post(each, as_json)
    elif newest:
        empty = "No posts yet. `halfsight feed following` shows who has approved you."
        show_page(await feed.timeline(limit, cursor), as_json, empty)
    else:
        empty = "Nothing new since your last visit. See --again and --newest."
        page = await feed.ranked(limit, cursor, again=again, why=why, refine=refine)
        show_page(page, as_json, empty)
