import pytest

from halfsight.deploy.local import local_deployment
from tests.support.knn_service import member


@pytest.fixture(scope="module")
def deployment():
    with local_deployment(jobs=["knn"]) as running:
        yield running


@pytest.fixture
async def knn(deployment):
    """A client that may create, enrol many and ask."""
    async with member(deployment) as client:
        yield client
