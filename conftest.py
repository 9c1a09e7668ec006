"""Real servers for every test. Each pytest process starts its own, when a test first asks."""

import pytest

from support.servers import Nats, Postgres


@pytest.fixture(scope="session")
async def postgres():
    """The shared server. A test that stops or crashes one makes its own `Postgres()`."""
    async with Postgres() as server:
        yield server


@pytest.fixture
async def database_url(postgres):
    """A new, empty database."""
    url = await postgres.create_database()
    yield url
    await postgres.drop_database(url)


@pytest.fixture(scope="session")
async def nats_url():
    async with Nats() as server:
        yield server.url
