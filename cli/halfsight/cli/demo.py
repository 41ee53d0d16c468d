"""`halfsight demo`."""

import textwrap
from typing import TYPE_CHECKING

import typer

from halfsight.cli import output
from halfsight.cli.frame import examples, run

if TYPE_CHECKING:
    from halfsight.bench.demo import Classification, Feed, Tour
    from halfsight.bench.holdings import Reading

app = typer.Typer()

_HEX_BYTES = 8
_POST_WIDTH = 66


@app.command(epilog=examples("halfsight demo"))
def demo() -> None:
    """See both jobs at work on a generated community, and what each server holds."""
    output.note("Running the demo. The first run compiles its kernels, and takes longer.")
    from halfsight.bench.demo import tour

    with output.progress() as report:
        seen = run(tour(report))
    _say(
        f"\nA generated community: {len(seen.community.users)} made-up users wrote "
        f"{len(seen.community.posts)} posts of random words.\n"
        "Five real servers ran it, each a process with its own keys: a service provider\n"
        "(SP) and a word server (WS) for the feed, Alice and Bob for kNN, and a dealer."
    )
    _timelines(seen.feed)
    _classification(seen.knn, len(seen.community.users))
    _holdings(seen)
    _say("\nThe servers and their files are gone. To run your own: halfsight init --help")


def _timelines(feed: "Feed") -> None:
    from halfsight.bench.demo import READER, SHOWN, favourite, topic_of
    from halfsight.bench.report import seconds

    hobby = favourite(READER)
    liked = sum(topic_of(post.text) == hobby for post in feed.newest)
    _say("\n1. A ranked timeline, from servers that cannot read it", "bold")
    _say(
        f"{READER} reposts mostly {hobby}. The SP and the WS trained on secret shares of\n"
        f"everyone's reposts in {seconds(feed.train_s)}. Then came {len(feed.newest)} new posts, "
        f"{liked} of them on {hobby} (*)."
    )
    for title, posts in ("Newest first", feed.newest), ("Ranked, on the device", feed.ranked):
        _say(f"\n  {title}")
        for post in posts[:SHOWN]:
            wanted = topic_of(post.text) == hobby
            text = textwrap.shorten(post.text, _POST_WIDTH, placeholder=" …")
            _say(f"  {'*' if wanted else ' '} {post.author}  {text}", "green" * wanted)


def _classification(knn: "Classification", users: int) -> None:
    from halfsight.bench.demo import NEWCOMER_LIKES, K
    from halfsight.bench.report import seconds

    _say("\n2. A classification that only the asker sees", "bold")
    _say(
        f"Alice and Bob hold shares of {users} users' likes and hobbies. A newcomer likes\n"
        f"{', '.join(NEWCOMER_LIKES)}. What is the hobby of the {K} nearest users?\n"
    )
    _say(f"    {knn.label}, in {seconds(knn.seconds)}", "green")
    _say(f"    The same rule on the data in the clear gives: {knn.plain_label}")


def _holdings(seen: "Tour") -> None:
    from halfsight.bench.demo import READER
    from halfsight.wire.profile import Role

    feed, (alice, bob, both) = seen.feed, seen.knn.shares
    _say("\n3. What each server holds, read from its own store", "bold")
    for role, what, held in [
        ("SP", "the top post, encrypted", _hex(feed.sealed)),
        ("", f"its half of {READER}'s reposts", _hex(feed.bundle[Role.SP])),
        ("", "in the clear", "who posts, follows, reposts or mentions"),
        ("WS", "the other half", _hex(feed.bundle[Role.WS])),
        ("Alice", f"her share of {READER}'s likes", _share(alice)),
        ("Bob", "his share", _share(bob)),
        ("Dealer", "no store", f"{len(seen.dealer_files)} files of config and keys"),
    ]:
        _say(f"  {role:<7}{what:<30}{held}")
    likes = textwrap.shorten(", ".join(both.likes), _POST_WIDTH - 18, placeholder=" …")
    _say("\n  Each share alone is noise. Only Alice's and Bob's together give the profile:")
    _say(f"    {both.label}, {len(both.likes)} likes: {likes}", "green")
    _say(
        f"  Searching the files of the SP, the WS and the dealer for {len(seen.searched)} of the "
        f"posts'\n  words finds {', '.join(sorted(seen.found)) or 'none'}."
    )


def _hex(data: bytes) -> str:
    """From the end, since formats begin with a version and sizes."""
    return f"…{data[-_HEX_BYTES:].hex()} ({len(data):,} bytes)"


def _share(reading: "Reading") -> str:
    return f"reads as {reading.label}, {len(reading.likes)} likes"


def _say(text: str, style: str = "") -> None:
    output.console().print(output.safe(text, lines=True), style=style or None)
