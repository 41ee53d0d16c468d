"""The whole measurement, and its report."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from halfsight.bench.knn_evaluate import Task
from halfsight.bench.privacy import questions, runs
from halfsight.bench.privacy.data import Town, shuffled
from halfsight.bench.privacy.questions import Answer, Question
from halfsight.bench.privacy.releases import NOISES, Outcome, Scenario, Trials
from halfsight.bench.privacy.scoring import CONFIDENCE, DECOYS
from halfsight.bench.replay import replay
from halfsight.bench.report import Column, Dot, Dots, Report, Table, percent, score
from halfsight.clients.files.community import Community
from halfsight.clients.progress import Progress
from halfsight.wire.profile import FeedProtocol, Role

_RELEASE_PEOPLE = 64


class Run(StrEnum):
    BLIND = "blind"
    KNN = "kNN"
    SPLIT = "split"
    BARE_BLIND = "blind, masks zeroed"
    BARE_KNN = "kNN, masks zeroed"


_PRIVATE = Run.BLIND, Run.KNN
_FEED_RUNS = {
    Run.BLIND: (FeedProtocol.BLIND, True),
    Run.SPLIT: (FeedProtocol.SPLIT, True),
    Run.BARE_BLIND: (FeedProtocol.BLIND, False),
}


@dataclass(frozen=True)
class Plan:
    people: int
    """The most contributors to the feed. kNN enrols twice as many."""
    targets: int
    pairs: int
    noises: Sequence[float] = NOISES


class Finding(NamedTuple):
    run: Run
    answer: Answer


async def measure(
    community: Community | None, task: Task | None, source: str, plan: Plan, progress: Progress
) -> Report:
    """Measure the feed if there is a community, and kNN if there is a task."""
    random, findings = np.random.default_rng(), list[Finding]()
    town = community and Town.of(community, plan.people)
    profiles = task and shuffled(task, 2 * plan.people)
    if community:
        progress("Sampling each reader's history", 0, 0)
        people = min(plan.people, _RELEASE_PEOPLE)
        trials = Trials(replay(community), people, plan.targets, plan.pairs)

    def during(run: Run) -> Progress:
        return lambda stage, done, total: progress(f"{run}: {stage}", done, total)

    async def note(run: Run, answers: Iterable[Answer]) -> None:
        for done, answer in enumerate(answers, 1):
            findings.append(Finding(run, answer))
            during(run)("Analysing the views", done, 0)
            await asyncio.sleep(0)  # so that Ctrl-C is noticed

    if town:
        for run, (protocol, masked) in _FEED_RUNS.items():
            recorded = runs.feed(town, protocol, masked, during(run))
            await note(run, questions.of_feed(await recorded, town, random))
    if profiles:
        for run in Run.KNN, Run.BARE_KNN:
            asked = runs.knn(profiles, run is Run.KNN, during(run))
            await note(run, questions.of_knn(await asked, random))
    tables, charts = _views(findings)
    if community:
        table, more = _releases(list(trials.outcomes(plan.noises, progress)), plan, trials)
        tables, charts = [*tables, table], [*charts, *more]
    settings = asdict(plan) | {"decoys": DECOYS, "confidence": CONFIDENCE}
    return Report("privacy", source, settings, tables, charts)


def _points(value: float) -> str:
    return f"{100 * value:+z.1f}"


def _views(findings: Sequence[Finding]) -> tuple[list[Table], list[Dots]]:
    comparisons = sum(run in _PRIVATE for run, _ in findings)
    rows = [
        {
            "run": run,
            "server": server,
            "question": question,
            **asdict(gain),
            "gain": gain.interval(comparisons),
            "adds": "yes" if gain.interval(comparisons).low > 0 else "no",
        }
        for run, (question, server, gain) in findings
    ]
    columns = [
        Column("run", "run"),
        Column("server", "server"),
        Column("question", "recovers"),
        Column("row", "row alone", percent),
        Column("decoy", "with decoy", percent),
        Column("view", "with view", percent),
        Column("gain", "gain, points", _points),
        Column("adds", "adds"),
    ]
    private = [row for row in rows if row["run"] in _PRIVATE]
    found = sum(row["adds"] == "yes" for row in private)
    reading = [
        f"A view adds something in {found} of these {comparisons} comparisons. The intervals hold "
        f"together at {CONFIDENCE:.0%} (Bonferroni).",
        "Each analysis is given the server's row of the leakage table. A decoy is the view dealt "
        f"to the wrong people, so it adds nothing. The gain is over the mean of {DECOYS} decoys.",
    ]
    controls = [
        "Here the row is that of blind or kNN. The dealer is sent no data, so zeroing the masks "
        "shows it none. Co-occurrence needs symbols for words, which the SP lacks under split."
    ]
    tables = [
        Table("private", "What each server alone recovers", columns, private, reading),
        Table(
            "controls",
            "The same analyses where something does leak",
            columns,
            [row for row in rows if row["run"] not in _PRIVATE],
            controls,
        ),
    ]

    def chart(name: str, title: str, asked: Iterable[Question]) -> Iterator[Dots]:
        panels = {
            str(question): [
                Dot(f"{run}: {server}", gain.interval(comparisons))
                for run, (about, server, gain) in findings
                if about is question and (server is not Role.DEALER or run in _PRIVATE)
            ]
            for question in asked
        }
        if any(panels.values()):
            axis = f"gain over a decoy, in points, with joint {CONFIDENCE:.0%} intervals"
            yield Dots(name, title, axis, _points, panels)

    knn = Question.ENROLLED, Question.ASKED
    return tables, [
        *chart("feed", "What a feed server's view adds", (q for q in Question if q not in knn)),
        *chart("knn", "What a kNN server's view adds", knn),
    ]


def _releases(outcomes: Sequence[Outcome], plan: Plan, trials: Trials) -> tuple[Table, list[Dots]]:
    rankers = {"shared_map": "the servers' model alone", "refined_map": "refined on the device"}
    rows = [
        {"noise": each.noise, "scenario": scenario, **recovered._asdict()}
        | {key: getattr(each, key) for key in rankers if scenario is Scenario.BUSY}
        for each in outcomes
        for scenario, recovered in each.recovered.items()
    ]
    table = Table(
        "releases",
        "What a user recovers of a new repost's words, by comparing blind releases",
        [
            Column("noise", "noise", "{:g}".format),
            Column("scenario", "scenario"),
            Column("share", "recovered", percent),
            Column("gain", "gain, points", _points),
            Column("shared_map", "MAP", score),
            Column("refined_map", "refined MAP", score),
        ],
        rows,
        [
            "Shares are of the words' rows in the table. The gain is over guessing the most "
            f"frequent rows, with a {CONFIDENCE:.0%} interval each. The average is over "
            f"{plan.pairs} releases before the change and as many after it.",
            "Noise is the deviation of what each step adds to each entry in use. The servers "
            f"add none. The plaintext twin stands in for them, on {len(trials.readers)} bundles. "
            "MAP has its range over the trainings.",
        ],
    )
    gains = {
        str(case): [Dot(f"noise {each.noise:g}", each.recovered[case].gain) for each in outcomes]
        for case in Scenario
    }
    axis = "share of a new repost's rows recovered, in points over guessing"
    charts = [Dots("releases", "What comparing blind releases shows", axis, _points, gains)]
    if outcomes[0].shared_map:
        panels = {
            name: [Dot(f"noise {each.noise:g}", getattr(each, key)) for each in outcomes]
            for key, name in rankers.items()
        }
        charts.append(Dots("noise", "What noise in training costs", "MAP", score, panels))
    return table, charts
