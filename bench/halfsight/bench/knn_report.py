"""The tables and plots of `halfsight bench knn`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from halfsight.bench import published
from halfsight.bench.knn_bench import SCIKIT_LEARN, Data, Plan, Result
from halfsight.bench.report import (
    Column,
    Dot,
    Dots,
    Kind,
    Report,
    Table,
    count,
    percent,
    seconds,
    size,
    spread,
    times,
)

_CELL = [Column("n", "n", count), Column("k", "k", count)]
_SYSTEM = Column("label", "System")
_MARKS = {Kind.PUBLISHED: " (published)", Kind.PEER: " (own data)"}


def report(data: Data, plan: Plan, results: Sequence[Result], servers: str) -> Report:
    """`servers` describes the deployment."""
    ordered = sorted(results, key=lambda r: (r.n is None, r.k or 0, r.n or 0))
    timed = [result for result in ordered if result.single_s is not None]
    costed = [result for result in ordered if result.rounds is not None]
    judged = [r for r in ordered if r.queries is not None or r.accuracy is not None]
    tables = [_time(plan, timed, results), _cost(costed), _accuracy(judged), _ratios(plan, timed)]
    charts = [_chart("time", "Time for one query", timed, "single_s")]
    if streamed := [result for result in timed if result.stream_s]:
        charts.append(_chart("stream", "Time a query, in a stream", streamed, "stream_s"))
    settings = vars(plan) | {"peers": list(map(str, plan.peers)), "servers": servers}
    if plan.stream_s == math.inf:  # which JSON cannot hold
        settings["stream_s"] = "inf"
    source = f"{data.source}; servers {servers}"
    return Report("knn", source, settings, [t for t in tables if t.rows], charts)


def _time(plan: Plan, timed: Sequence[Result], results: Sequence[Result]) -> Table:
    notes = [
        f"One query: the median and range of {plan.repeats} sent back to back after warm-ups, "
        "from the client's call to its label, with all preprocessing counted.",
        "scikit-learn has no privacy. Its stream is one batch on two jobs.",
    ]
    if any(result.kind is Kind.PUBLISHED for result in timed):
        notes.append(f"Published times are the paper's, from {published.TABLE_ONE_SETTING}.")
    for peer in plan.peers:
        sized = "" if peer.takes("n", "k") else ", at whatever size it chose"
        notes.append(f"{peer.name} ran on its own data{sized}: {peer}")
    notes += dict.fromkeys(result.failure for result in results if result.failure)
    columns = [Column("single_s", "One query", seconds), Column("stream_s", "In a stream", seconds)]
    return Table("time", "Time a query", [*_CELL, _SYSTEM, *columns], _rows(timed), notes)


def _cost(results: Sequence[Result]) -> Table:
    columns = [
        Column("rounds", "Rounds", count),
        Column("bytes", "Bytes", size),
        Column("peak_memory_bytes", "Peak memory", size),
    ]
    note = (
        "Medians for one query. Bytes are those on all links between servers. Memory is the "
        "largest server's, over every k and the streams."
    )
    return Table("cost", "Cost a query", [*_CELL, _SYSTEM, *columns], _rows(results), [note])


def _accuracy(results: Sequence[Result]) -> Table:
    """The paper gives one accuracy for both of its methods."""
    rows = {}
    for row in _rows(results):
        if row["kind"] is Kind.PUBLISHED:
            row = {key: row[key] for key in ("n", "k", "kind", "accuracy")}
            row["label"] = "the paper (published, own data)"
        rows[row["n"], row["k"], row["label"]] = row
    columns = [
        Column("queries", "Queries", count),
        Column("exact", "Exact", count),
        Column("accuracy", "Accuracy", percent),
        Column("partial_accuracy", "On these alone", percent),
    ]
    note = (
        "Exact answers are those equal to the plaintext rule's; scikit-learn breaks ties in its "
        "own way. Accuracy is over all the queries. A slow method gets only the first few, unless "
        "--stream-seconds is inf."
    )
    return Table("accuracy", "Answers", [*_CELL, _SYSTEM, *columns], [*rows.values()], [note])


def _ratios(plan: Plan, timed: Sequence[Result]) -> Table:
    rows = [
        {"n": ours.n, "k": ours.k, "label": ours.system, **dict(_speed_ups(plan, ours, timed))}
        for ours in timed
        if ours.kind is Kind.OURS
    ]
    columns = [
        Column(SCIKIT_LEARN, "scikit-learn", times),
        Column(f"{SCIKIT_LEARN} stream", "its batch", times),
        *(Column(peer.name, peer.name, times) for peer in plan.peers),
    ]
    notes = ["The other system's time over ours, both from this run: above 1×, ours is faster."]
    if not all(peer.takes("n", "k") for peer in plan.peers):
        notes.append(
            "A peer command with no {n} or {k} in it is set against the largest n and k. Check "
            "that it ran at that size."
        )
    return Table(
        "ratios", "Speed, relative to other systems", [*_CELL, _SYSTEM, *columns], rows, notes
    )


def _speed_ups(plan: Plan, ours: Result, timed: Sequence[Result]) -> Iterator[tuple[str, float]]:
    for other in timed:
        cell = other.n or max(plan.sizes), other.k or max(plan.ks)
        if other.kind in (Kind.BASELINE, Kind.PEER) and cell == (ours.n, ours.k):
            if other.single_s and ours.single_s:
                yield other.system, spread(other.single_s).value / spread(ours.single_s).value
            if other.stream_s and ours.stream_s:
                yield f"{other.system} stream", other.stream_s / ours.stream_s


def _chart(name: str, title: str, results: Sequence[Result], key: str) -> Dots:
    panels: dict[str, list[Dot]] = {}
    for result in sorted(results, key=lambda r: (r.n is None, r.n or 0, r.k or 0)):
        panel = f"n = {result.n:,}, k = {result.k}" if result.n else "At the peer's own size"
        if value := getattr(result, key):
            panels.setdefault(panel, []).append(Dot(_label(result), value, result.kind))
    return Dots(name, title, "Time, on a logarithmic scale", seconds, panels, log=True)


def _rows(results: Sequence[Result]) -> list[dict[str, Any]]:
    return [
        {"label": _label(result)}
        | {key: v for key, v in vars(result).items() if v is not None}
        | {"n": result.n, "k": result.k}
        for result in results
    ]


def _label(result: Result) -> str:
    return result.system + _MARKS.get(result.kind, "")
