import pytest

from halfsight.deploy.local import local_deployment
from tests.support.network import town_of


@pytest.fixture(scope="session")
def deployment():
    with local_deployment(jobs=["feed"], record=True) as servers:
        yield servers


@pytest.fixture
async def town(deployment):
    async with town_of(deployment) as people:
        yield people
