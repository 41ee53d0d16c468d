import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from halfsight.cli import options, output
from halfsight.errors import InvalidInputError, NotFoundError

COMMANDS = """
import asyncio, time, typer
from halfsight.cli import frame, main, output
from halfsight.errors import NotFoundError

app = typer.Typer()

@app.command()
def fail(how: str):
    async def raise_it():
        raise {"typed": NotFoundError("no \\x1b[2J[red]x"), "bug": KeyError("secret")}[how]

    async def in_a_group():
        async with asyncio.TaskGroup() as group:
            group.create_task(raise_it())

    frame.run(in_a_group())

@app.command()
def wait(how: str):
    async def serve():
        try:
            output.write_line("started")
            await asyncio.sleep(60)
        finally:
            output.write_line("stopping")
            await asyncio.sleep(0.2)
            output.write_line("stopped")

    if how == "async":
        frame.run(serve())
    try:
        output.write_line("started")
        time.sleep(60)
    finally:
        output.write_line("stopped")

@app.command()
def rows(count: int):
    with output.progress() as report:
        report("[red]rows", 1, 2)
        output.write_csv(["name"], [["é"]] * count)

main.MOUNTS[:] = [main.Mount("__main__", "try")]
main.main()
"""
HOSTILE = "\x1b]0;title\x07[bold]a[/oops] :smile:\u202e\x9b\r"
SPELLED = r"\x1b]0;title\x07[bold]a[/oops] :smile:\u202e\x9b\r"


def start(*arguments, **settings):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen([sys.executable, "-c", COMMANDS, *arguments], **pipes | settings)


def finish(process):
    out, err = process.communicate(timeout=30)
    return process.returncode, out, err


def test_help_loads_nothing_heavy():
    script = (
        "import atexit, sys; from halfsight.cli.main import main;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert done.returncode == 0
    assert "Usage: halfsight" in done.stdout
    heavy = {"numpy", "numba", "grpc", "cryptography", "pydantic", "sqlalchemy", "asyncio"}
    assert not heavy & set(done.stderr.split())


def test_version():
    assert finish(start("--version")) == (0, f"halfsight {version('halfsight')}\n", "")


def test_a_failure_is_one_message():
    assert finish(start("try", "fail", "typed")) == (1, "", "Error: no \\x1b[2J[red]x\n")


def test_an_unexpected_failure_shows_no_values():
    status, _, err = finish(start("try", "fail", "bug"))
    assert (status, err.count("\n")) == (1, 1)
    assert "KeyError" in err
    assert "secret" not in err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_let_a_coroutine_finish_cleaning_up(number):
    process = start("try", "wait", "async")
    for line in "started\n", "stopping\n":
        assert process.stdout.readline() == line
        process.send_signal(number)
    assert process.stdout.readline() == "stopped\n"
    assert finish(process) == (128 + number, "", "")


def test_a_signal_unwinds_plain_code():
    process = start("try", "wait", "plain")
    assert process.stdout.readline() == "started\n"
    process.terminate()
    assert finish(process) == (143, "stopped\n", "")


def test_a_closed_pipe_is_quiet():
    process = start("try", "rows", "100000")
    assert process.stdout.readline() == "name\n"
    process.stdout.close()
    assert process.stderr.read() == ""
    assert process.wait() == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        process = start("try", "rows", "1", stdout=full)
    assert finish(process) == (1, None, "Error: No space left on device\n")


def test_bars_go_to_the_terminal_and_results_to_the_pipe():
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "ascii"}
    process = start("try", "rows", "1", stderr=theirs, env=environment)
    assert finish(process) == (0, "name\né\n", None)
    assert b"[red]rows" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    "write",
    [
        output.write_line,
        lambda text: output.write_record({"post": [text]}),
        lambda text: output.write_table([text], [[text]], title=text),
        lambda text: output.write_csv([text], [[text]]),
    ],
)
def test_users_text_cannot_drive_the_terminal(capsys, write):
    write(HOSTILE)
    out = capsys.readouterr().out
    assert SPELLED in out
    assert out.replace("\n", "").isprintable()


def test_other_scripts_are_left_alone():
    text = "שלום می\u200cخواهم 👨\u200d💻 東京\u00a0é"
    assert output.safe(text) == text
    assert output.safe("a\nb") == "a\\nb"


def test_json_keeps_the_exact_text(capsys):
    output.write_csv(["a", "b"], [[HOSTILE, "=1"]], as_json=True)
    out = capsys.readouterr().out
    assert out.rstrip().isprintable()
    assert json.loads(out) == {"a": HOSTILE, "b": "=1"}


def test_cells_stay_text_in_a_spreadsheet(capsys):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "-1+cmd|' /C calc'!A0"]
    ordinary = ["-1", "+1", "-0.25", "-1e-05", "-", "007", "a,b", 'a"b', "a=b", -0.5]
    output.write_csv(["cell"], [[cell] for cell in formulas + ordinary])
    _, *cells = (row[0] for row in csv.reader(io.StringIO(capsys.readouterr().out)))
    assert cells == ["'" + cell for cell in formulas] + list(map(str, ordinary))


def test_default_places(tmp_path):
    assert options.home_folder(None).name == "halfsight"
    assert options.account_folder(tmp_path, "ana") == tmp_path / "accounts/ana"
    for name in "..", "a/b", "":
        with pytest.raises(InvalidInputError):
            options.account_folder(tmp_path, name)
    with pytest.raises(NotFoundError, match="--profile"):
        options.profile_path(None, tmp_path)
    (tmp_path / "profile.json").touch()
    assert options.profile_path(None, tmp_path) == tmp_path / "profile.json"
