import pytest

from support.gateway import shared_api


@pytest.fixture(scope="module")
async def module_api(postgres):
    async with shared_api(postgres) as api:
        yield api


@pytest.fixture
async def api(module_api):
    """A gateway with the default limits, on empty tables."""
    return await module_api.clear()
