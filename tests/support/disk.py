"""A stand-in for a full disk, which needs no privilege."""

import resource
from contextlib import contextmanager

import pytest


@contextmanager
def no_room(deployment, role, limit):
    """Make the system refuse a running server's writes past `limit` bytes of any file."""
    if not hasattr(resource, "prlimit"):
        pytest.skip("this system cannot set another process's limits")
    which = deployment.pid(role), resource.RLIMIT_FSIZE
    before = resource.prlimit(*which)
    resource.prlimit(*which, (limit, before[1]))
    try:
        yield
    finally:
        resource.prlimit(*which, before)
