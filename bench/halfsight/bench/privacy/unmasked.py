"""A deliberately broken run, which shows that the analyses find a leak when there is one.

Every mask is zero and every secret permutation is the identity. No option or config file can ask
for this: a throwaway deployment runs this module in place of each role's own.
"""

import importlib
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from halfsight.mpc.prg import Prg
from halfsight.wire.profile import Role

MAINS = dict.fromkeys(Role, __name__)


def masks_zeroed() -> AbstractContextManager[Any]:
    """Break this process's generator of masks, for the length of a block."""
    return patch.multiple(
        Prg,
        array=lambda _, shape, dtype=np.uint64: np.zeros(shape, dtype),
        bytes=lambda _, size: bytes(size),
        permutation=lambda _, size: np.arange(size),
    )


def main() -> None:
    role = Role(Path(sys.argv[-1]).parent.name)  # the folder of the config file
    with masks_zeroed():
        importlib.import_module(f"halfsight.servers.{role}.main").main()
