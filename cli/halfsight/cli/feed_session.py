"""What the feed commands share: whose account they act as, and how they show posts."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from halfsight.cli import identity, options, output
from halfsight.cli.frame import examples, run

if TYPE_CHECKING:
    from halfsight.clients.feed import Contact, FeedClient, Page, Post, Refusal

Names = Annotated[list[str], typer.Argument(metavar="NAME...", help="Account names.")]
Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="Post ids, or their beginnings.")]
Why = Annotated[bool, typer.Option("--why", help="Show what lifted each post.")]
Refine = Annotated[
    bool, typer.Option("--refine/--no-refine", help="Refine the model on your own history.")
]

Command = Callable[..., Coroutine[Any, Any, None]]

_SHORT_ID = 10
_REASONS = 5


def command(app: typer.Typer, *lines: str, name: str | None = None) -> Callable[[Command], Command]:
    """Add a coroutine as a command. Its first argument is a client for the chosen account."""

    def add(work: Command) -> Command:
        def invoke(
            *,
            account: options.Account = "default",
            profile: options.Profile = None,
            home: options.Home = None,
            **arguments: Any,
        ) -> None:
            run(_connected(lambda feed: work(feed, **arguments), account, profile, home))

        own = list(inspect.signature(work).parameters.values())[1:]
        shared = list(inspect.signature(invoke).parameters.values())[:-1]
        vars(invoke).update(__signature__=inspect.Signature(own + shared))
        invoke.__annotations__ = {
            parameter.name: parameter.annotation for parameter in own + shared
        }
        app.command(
            name or work.__name__.replace("_", "-"),
            help=inspect.getdoc(work),
            epilog=examples(*(f"halfsight feed {line}" for line in lines)),
        )(invoke)
        return work

    return add


async def _connected(
    work: "Callable[[FeedClient], Awaitable[None]]",
    account: str,
    profile: Path | None,
    home: Path | None,
) -> None:
    from halfsight.clients.feed import FeedClient

    state, keys = identity.folder_of(home, account), identity.load_account(home, account)
    async with FeedClient.connect(identity.load_profile(profile, home), keys, state=state) as feed:
        await work(feed)


def show_contacts(contacts: "Iterable[Contact]", as_json: bool, empty: str = "") -> None:
    listed = list(contacts)
    if as_json:
        for contact in listed:
            output.write_json(asdict(contact))
    elif listed:
        rows = [(contact.name, contact.fingerprint, _standing(contact)) for contact in listed]
        output.write_table(("name", "fingerprint", "status"), rows)
    else:
        output.note(empty)
    for contact in listed:
        if contact.offered:
            output.note(
                f"{contact.name}'s keys have changed, and are refused. Ask them for their "
                "fingerprint by another channel, and give it to `halfsight feed verify`."
            )


def _standing(contact: "Contact") -> str:
    keys = "KEYS CHANGED" if contact.offered else "verified" if contact.verified else "unverified"
    return f"waiting, {keys}" if contact.waiting else keys


def show_page(page: "Page", as_json: bool, empty: str, *, whole_ids: bool = False) -> None:
    for post in page.posts:
        show_post(post, as_json, cursor=page.cursor, whole_id=whole_ids)
    for refusal in page.refused:
        show_refusal(refusal)
    for notice in page.notices:
        output.note(f"Note: {notice}.")
    if page.cursor:
        output.note(f"There is more: repeat with --cursor {page.cursor}")
    elif not page.posts and not page.refused:
        output.note(empty)


def show_refusal(refusal: "Refusal") -> None:
    said = f"Refused post {refusal.id[:_SHORT_ID]} by {refusal.author}: {refusal.reason}."
    output.note(output.safe(said))


def show_post(
    post: "Post", as_json: bool, *, cursor: str | None = None, whole_id: bool = False
) -> None:
    when = datetime.fromtimestamp(post.time, UTC)
    if as_json:
        fields = {"id": post.id, "author": post.author, "time": when.isoformat(), "text": post.text}
        extra = {"reposter": post.reposter, "position": post.position, "score": post.score}
        output.write_json(fields | extra | {"why": post.why and asdict(post.why), "next": cursor})
        return
    from rich.text import Text

    details = [post.id if whole_id else post.id[:_SHORT_ID], f"{when:%Y-%m-%d %H:%M} UTC"]
    details += [f"reposted by {post.reposter}"] if post.reposter else []
    details += [] if post.score is None else [f"score {post.score:+.2f}"]
    shown = Text.assemble((output.safe(post.author), "bold"), "  ")
    shown.append(output.safe("  ".join(details)), "dim")
    # The bar marks every line as the author's, so that no text can pose as another post.
    for line in output.safe(post.text.replace("\r\n", "\n"), lines=True).split("\n"):
        shown.append(f"\n  | {line}")
    if post.why:
        lifts = {
            "words": post.why.words,
            "publisher": [(post.author, post.why.publisher)],
            "features": post.why.features,
        }
        for kind, parts in lifts.items():
            named = [f"{name} {lift:+.2f}" for name, lift in parts[:_REASONS] if lift >= 0.005]
            shown.append(f"\n  {kind}: {output.safe(', '.join(named)) or 'no lift'}", "cyan")
    output.console().print(shown, end="\n\n", soft_wrap=True)
