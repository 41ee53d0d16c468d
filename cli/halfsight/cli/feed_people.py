"""`halfsight feed`: follows, followers and fingerprints."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument

from halfsight.cli import options, output
from halfsight.cli.feed_session import Names, command, show_contacts

if TYPE_CHECKING:
    from halfsight.clients.feed import FeedClient

app = typer.Typer()


@command(app, "follow ana bo")
async def follow(feed: "FeedClient", names: Names, as_json: options.Json = False) -> None:
    """Ask to follow. Their posts reach you once they approve."""
    show_contacts(await feed.follow(*names), as_json)


@command(app, "unfollow ana")
async def unfollow(feed: "FeedClient", names: Names) -> None:
    """Stop following, or take back a request."""
    await feed.unfollow(*names)
    output.note(f"You no longer follow {', '.join(names)}.")


@command(app, "following")
async def following(feed: "FeedClient", as_json: options.Json = False) -> None:
    """List whom you follow or have asked to follow."""
    show_contacts(await feed.following(), as_json, "You follow nobody.")


@command(app, "followers")
async def followers(feed: "FeedClient", as_json: options.Json = False) -> None:
    """List who can read your posts."""
    show_contacts(await feed.followers(), as_json, "You have no followers.")


@command(app, "requests")
async def requests(feed: "FeedClient", as_json: options.Json = False) -> None:
    """List who is waiting for your approval."""
    show_contacts(await feed.requests(), as_json, "Nobody is waiting.")


@command(app, "approve bo")
async def approve(feed: "FeedClient", names: Names) -> None:
    """Approve requests to follow you.

    They can read what you have posted since you last lost a follower, and all that comes.
    """
    await feed.approve(*names)
    output.note(f"Approved {', '.join(names)}.")


@command(app, "reject bo")
async def reject(feed: "FeedClient", names: Names) -> None:
    """Refuse requests to follow you."""
    await feed.reject(*names)
    output.note(f"Rejected {', '.join(names)}.")


@command(app, "remove-follower bo")
async def remove_follower(feed: "FeedClient", names: Names) -> None:
    """Remove followers. They cannot decrypt your later posts."""
    await feed.remove_follower(*names)
    output.note(f"Removed {', '.join(names)}. Your next posts use a new key.")


@command(app, "verify ana", "verify ana 1f0c 9a2e 77b1 04de c3a8 5b19 e6f2 8d40 aa37 902c")
async def verify(
    feed: "FeedClient",
    name: Annotated[str, Argument(help="The account's name.")],
    fingerprint: Annotated[
        list[str] | None, Argument(help="What `halfsight feed status` shows on their device.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show a fingerprint, or confirm one.

    Confirm the one that its owner gave you by another channel. Only this accepts changed keys.
    """
    contact = await (
        feed.verify(name, " ".join(fingerprint)) if fingerprint else feed.contact(name)
    )
    show_contacts([contact], as_json)
