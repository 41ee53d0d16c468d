"""`halfsight soak`: long runs that check throwaway servers against a plaintext model."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from halfsight.cli import options, output
from halfsight.cli.frame import examples, run

if TYPE_CHECKING:
    from halfsight.bench.soak.runs import Outcome
    from halfsight.clients.progress import Progress
    from halfsight.deploy.local import Deployment

app = typer.Typer(help="Check throwaway servers on this machine under crashes or under load.")

# More clients than this would need more data sets, and open files, than the defaults allow.
Clients = Annotated[int, Option(min=1, max=400, metavar="N", help="Clients that work at once.")]
Seed = Annotated[int, Option(metavar="N", help="Chooses the operations and the faults.")]


@app.command(epilog=examples("halfsight soak kills", "halfsight soak kills --kills 20 --seed 7"))
def kills(
    count: Annotated[
        int, Option("--kills", min=1, max=10_000, metavar="N", help="How many SIGKILLs.")
    ] = 200,
    clients: Clients = 8,
    seed: Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Kill random servers under load. Fails at a lost write or a wrong answer."""
    from halfsight.bench.soak import runs

    _report(lambda servers, progress: runs.kill(servers, count, clients, seed, progress), as_json)


@app.command(
    epilog=examples("halfsight soak load", "halfsight soak load --clients 20 --seconds 30")
)
def load(
    clients: Clients = 100,
    seconds: Annotated[int, Option(min=1, max=86_400, metavar="N", help="For how long.")] = 300,
    seed: Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Run many clients and show memory. Fails at anything but right answers and "busy"."""
    from halfsight.bench.soak import runs

    _report(lambda servers, progress: runs.load(servers, clients, seconds, seed, progress), as_json)


def _report(work: "Callable[[Deployment, Progress], Awaitable[Outcome]]", as_json: bool) -> None:
    from halfsight.bench.report import size
    from halfsight.deploy.local import local_deployment

    async def on_new_servers(progress: "Progress") -> "Outcome":
        progress("Starting servers", 0, 0)
        async with local_deployment() as servers:
            return await work(servers, progress)

    with output.progress() as progress:
        outcome = run(on_new_servers(progress))
    if as_json:
        output.write_json(asdict(outcome))
        return
    output.write_line(
        f"Passed: {sum(outcome.operations.values()):,} operations on generated data in "
        f"{outcome.seconds:.0f} s, with no wrong answer and no lost write."
    )
    counts = {"done": outcome.operations, "sent again": outcome.setbacks, "killed": outcome.kills}
    output.write_record(
        {
            heading: [f"{name} {count:,}" for name, count in sorted(counted.items())]
            for heading, counted in counts.items()
            if counted
        }
    )
    if outcome.memory:
        rows = ([second, *map(size, sizes.values())] for second, sizes in outcome.memory.items())
        output.write_table(["second", *outcome.memory[0]], rows, title="Resident memory")
