import json
import tempfile

import pytest
from typer.testing import CliRunner

from halfsight.cli.main import build


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Runs `halfsight bench NAME ...`, and returns its output and its JSON tables' rows."""
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def run(name, *arguments):
        words = ["bench", name, *map(str, arguments), "--out", str(tmp_path / "out")]
        done = CliRunner().invoke(build(), words, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        assert not any(scratch.iterdir())
        tables = json.loads((tmp_path / "out" / f"{name}.json").read_text())["tables"]
        return " ".join(done.stdout.split()), {key: t["rows"] for key, t in tables.items()}

    return run
