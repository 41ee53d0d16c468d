"""How servers on one machine share its cores."""

import os
import sys

import pytest

from halfsight.deploy.local import local_deployment
from halfsight.wire.profile import Job


@pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores on Linux"
)
def test_alice_and_bob_divide_the_cores_between_them():
    with local_deployment(jobs=["knn"], dealer=False) as deployment:
        alice, bob = (os.sched_getaffinity(deployment.pid(role)) for role in Job.KNN.pair)
    assert not alice & bob
    assert alice | bob == os.sched_getaffinity(0)
