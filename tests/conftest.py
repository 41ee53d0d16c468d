import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if "HALFSIGHT_DATA" not in os.environ:
        pytest.skip("HALFSIGHT_DATA is not set")
    return Path(os.environ["HALFSIGHT_DATA"])
