"""The recommender protocols beside other rankers, and what each protocol costs a user."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from halfsight.bench import baselines, feed_evaluate, published, user_costs
from halfsight.bench.peers import Peer, PeerError
from halfsight.bench.replay import replay
from halfsight.bench.report import (
    Column,
    Dot,
    Dots,
    Kind,
    Report,
    Table,
    score,
    seconds,
    size,
    spread,
    times,
)
from halfsight.bench.user_costs import Cost, UserCosts
from halfsight.clients.files.community import Community
from halfsight.clients.progress import Progress, silent
from halfsight.deploy.local import local_deployment
from halfsight.errors import InvalidInputError, NotReadyError
from halfsight.wire.profile import FeedProtocol, Job

Row = dict[str, Any]

_LIGHTFM = "LightFM"
_STEPS = {
    "index": "Index a training post",
    "submit": "Submit a training post",
    "publish": "Publish a post",
    "receive": "Receive a post",
    "rank": "Decrypt and rank a post",
}


async def measure(
    community: Community,
    source: str,
    protocols: Sequence[FeedProtocol],
    peers: Sequence[Peer] = (),
    *,
    folder: str = "",
    posts: int = user_costs.POSTS,
    progress: Progress = silent,
) -> Report:
    """`folder` is where peers find the community. `posts` is how many a user's costs are over."""
    if not any(row.reposted for row in community.heldout):
        raise InvalidInputError("no held-out row is marked as reposted, so there is no MAP to give")
    rankers: list[Row] = []
    costs: dict[str, UserCosts] = {}
    texts = [post.text for post in community.posts if post.text.strip()]
    for protocol in protocols:

        def told(stage: str, done: int, total: int, protocol: str = protocol) -> None:
            progress(f"{protocol}: {stage}", done, total)

        async with local_deployment([Job.FEED], protocol) as deployment:
            result = await feed_evaluate.evaluate(community, nullcontext(deployment), progress=told)
            costs[protocol] = await user_costs.measure(deployment, texts, posts, told)
        rankers.append({"ranker": protocol, "kind": Kind.OURS, **result.stats})

    progress("Baselines", 0, 1 + len(peers))
    rankers += _baselines(community)
    for done, peer in enumerate(peers, 1):
        progress("Baselines", done, 1 + len(peers))
        rankers.append(await _peer(peer, folder))

    tables = [_quality(rankers, peers), _table_two(costs), _user(costs, posts)]
    settings = {"protocols": protocols, "peers": list(map(str, peers)), "posts": posts}
    return Report("feed", source, settings, tables, _charts(rankers, costs))


def _baselines(community: Community) -> list[Row]:
    readers = replay(community)
    rows: list[Row] = [
        {"ranker": "newest first", "map": baselines.newest_first(community)},
        {"ranker": "features alone", "map": baselines.features_alone(readers)},
        {"ranker": "own history alone", "map": baselines.own_history(readers)},
    ]
    try:
        rows.append({"ranker": _LIGHTFM, **vars(baselines.lightfm(community))})
    except NotReadyError as error:
        rows.append({"ranker": _LIGHTFM, "failure": str(error)})
    return [row | {"kind": Kind.BASELINE} for row in rows]


async def _peer(peer: Peer, folder: str) -> Row:
    row = {"ranker": peer.name, "kind": Kind.PEER}
    try:
        found = await peer.run("map", "train_s", data=folder)
    except PeerError as error:
        return row | {"failure": str(error)}
    return row | {"map": found["map"], "train_s": found["train_s"]}


def _quality(rankers: Sequence[Row], peers: Sequence[Peer]) -> Table:
    others = [row for row in rankers if row["kind"] is not Kind.OURS and row.get("train_s")]
    ratios = {f"train_over_{other['ranker']}": other for other in others}
    rows = [
        row | {key: row["train_s"] / other["train_s"] for key, other in ratios.items()}
        if row["kind"] is Kind.OURS
        else row
        for row in rankers
    ]
    columns = [
        Column("ranker", "Ranker"),
        Column("map", "MAP", score),
        Column("map_unrefined", "Unrefined", score),
        Column("train_s", "Training", seconds),
        *(Column(key, f"÷ {other['ranker']}", times) for key, other in ratios.items()),
        Column("train_bytes", "Traffic", size),
        Column("server_peak_bytes", "Memory", size),
    ]
    notes = [
        "MAP is mean average precision on the held-out posts. Unrefined is the servers' model "
        "with no refinement on the device. Traffic is training's, on all links between servers, "
        "and memory is the largest server's peak. Training ran once.",
        f"Features alone and {_LIGHTFM} train in the clear.",
    ]
    for peer in peers:
        notes.append(
            f"{peer.name} ran on {'this' if peer.takes('data') else 'its own'} data: {peer}"
        )
    notes += [row["failure"] for row in rankers if "failure" in row]
    return Table("quality", "Ranking quality and training", columns, rows, notes)


def _table_two(costs: dict[str, UserCosts]) -> Table:
    rows = []
    for step, label in _STEPS.items():
        row: Row = {"step": step, "label": label}
        for protocol, measured in costs.items():
            cost: Cost = getattr(measured, step)
            row |= {f"{protocol}_cpu_s": cost.cpu_s, f"{protocol}_bytes": cost.bytes}
        row["published_s"], row["published_bytes"] = published.TABLE_TWO[step]
        rows.append(row)
    columns = [Column("label", "Step")]
    for protocol in costs:
        columns.append(Column(f"{protocol}_cpu_s", f"{protocol} CPU", seconds))
        columns.append(Column(f"{protocol}_bytes", "bytes", size))
    columns += [
        Column("published_s", "Published", seconds),
        Column("published_bytes", "bytes", size),
    ]
    notes = [
        "Measured figures are the whole call's: the client's CPU time, and the messages both "
        "ways. Indexing is what a first submission costs beyond a second: with no word list, "
        "each distinct word is asked for once.",
        f"Published figures are pTwitterRec's Table 2, from {published.TABLE_TWO_SETTING}. They "
        "count only what its recommender adds, and not posts, signatures or decryption. Its "
        "indexing is an upper bound, with no word cached.",
    ]
    return Table("table_two", "A user's cost, a post", columns, rows, notes)


def _user(costs: dict[str, UserCosts], posts: int) -> Table:
    rows = [
        {
            "protocol": protocol,
            "publish_cpu_s": cost.publish.cpu_s,
            "rank_s": cost.rank.wall_s * posts,
            "uploaded_bytes": cost.submit.sent,
            "model_bytes": cost.fetch.bytes,
        }
        for protocol, cost in costs.items()
    ]
    columns = [
        Column("protocol", "Protocol"),
        Column("publish_cpu_s", "CPU to publish", seconds),
        Column("rank_s", f"Decrypt and rank {posts:,}", seconds),
        Column("uploaded_bytes", "Upload a training post", size),
        Column("model_bytes", "Fetch a model", size),
    ]
    note = "Ranking includes fitting the refinement to the reader's whole history."
    return Table("user", "What a user waits for and sends", columns, rows, [note])


def _charts(rankers: Sequence[Row], costs: dict[str, UserCosts]) -> list[Dots]:
    def dots(key: str, mark: str = "") -> list[Dot]:
        return [Dot(r["ranker"] + mark, r[key], r["kind"]) for r in rankers if r.get(key)]

    quality = dots("map") + dots("map_unrefined", ", unrefined")
    quality.sort(key=lambda dot: -spread(dot.value).value)
    steps = {}
    for step, label in _STEPS.items():
        figures = [Dot(name, getattr(cost, step).cpu_s) for name, cost in costs.items()]
        figures.append(Dot("the paper", published.TABLE_TWO[step][0], Kind.PUBLISHED))
        steps[label] = [dot for dot in figures if dot.value]
    log_time = "Time, on a logarithmic scale"
    return [
        Dots("quality", "Ranking quality", "Mean average precision", score, {"": quality}),
        Dots("training", "Training time", log_time, seconds, {"": dots("train_s")}, log=True),
        Dots("user", "A user's CPU time, a post", log_time, seconds, steps, log=True),
    ]
