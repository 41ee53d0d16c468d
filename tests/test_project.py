"""The project as a newcomer meets it: the README, the manual's links, the help and the wheel."""

import re
import subprocess
import zipfile

import pytest
import typer
from hatchling.builders.wheel import WheelBuilder
from typer.testing import CliRunner

from halfsight.cli.main import build
from tests.support.deployment import CHECKOUT
from tests.support.manual import run_examples

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    ("page", "printed"),
    [("README.md", "owl\n"), ("docs/access.md", "ada\n"), ("docs/ranking.md", "bebop\n")],
)
def test_examples_run_as_written(page, printed, tmp_path):
    assert run_examples(page, tmp_path) == printed


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[1:] if f"(docs/{p.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_help_lists_each_command_with_a_whole_sentence():
    commands = typer.main.get_command(build()).commands
    for group in [[], *([name] for name, c in commands.items() if hasattr(c, "commands"))]:
        listing = CliRunner().invoke(build(), [*group, "--help"]).stdout.split("Commands:")[1]
        assert "..." not in listing.split("Examples:")[0]


def test_the_wheel_holds_every_source_file(tmp_path):
    (wheel,) = WheelBuilder(str(CHECKOUT)).build(directory=str(tmp_path), versions=["standard"])
    roots = ["pkg", "servers", "clients", "bench", "cli"]
    tracked = subprocess.check_output(["git", "ls-files", *roots], cwd=CHECKOUT, text=True).split()
    assert {path.split("/", 1)[1] for path in tracked} <= set(zipfile.ZipFile(wheel).namelist())
    assert not any(path.endswith("/halfsight/__init__.py") for path in tracked)
