"""Running the examples in the README and the docs as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.deployment import CHECKOUT


def run_examples(page, folder, **variables):
    """Run a page's `sh` and `python` blocks in order, in one shell, and return what they print."""
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", (CHECKOUT / page).read_text(), re.M | re.S)
    assert blocks
    script = "\n".join(
        code if language == "sh" else f"python - <<'PROGRAM'\n{code}PROGRAM"
        for language, code in blocks
    )
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
