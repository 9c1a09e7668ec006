"""A test here runs against `newt serve` and `newt serve --split`, unless its file chooses one shape."""

from contextlib import AsyncExitStack

import pytest

from support.mcp_servers import MODERN
from support.world import ROOMY, SHAPES, World

TIGHT = """
[server]
cors_origins = ["https://shop.example"]

[runner]
max_sessions = 8

[tools]
quiet_seconds = 1.5
total_seconds = 3
task_seconds = 4
connect_seconds = 2

[limits]
context_seconds = 2
"""


@pytest.fixture(scope="session")
async def worlds(postgres):
    """Starts each world when a test first needs it, and keeps it."""
    started = {}

    async def get(shape, tables):
        if (shape, tables) not in started:
            world = World(await postgres.create_database(), shape, tables)
            started[shape, tables] = await stack.enter_async_context(world)
        return started[shape, tables]

    async with AsyncExitStack() as stack:
        yield get


@pytest.fixture(params=SHAPES)
def shape(request):
    return request.param


@pytest.fixture
async def world(worlds, shape):
    async with (await worlds(shape, ROOMY)).one_test() as world:
        yield world


@pytest.fixture
async def tight_world(worlds, shape):
    """For tests that run into a limit."""
    async with (await worlds(shape, TIGHT)).one_test() as world:
        yield world


@pytest.fixture
async def agent(world, version):
    return await world.agent(mcp=version)


@pytest.fixture
def ana(agent):
    return agent.session("ana")


@pytest.fixture
def version():
    """Of the agent's MCP server. A test marked with `both_versions` gets each in turn."""
    return MODERN
