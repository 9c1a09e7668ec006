"""The `newt` fixture. pytest loads this module in every project, so it imports nothing until it is used."""

from typing import Any

import pytest


@pytest.fixture
def newt() -> Any:
    """`async with newt(agent, script) as run:` runs an agent on a real newt, with a scripted model."""
    from newtkit.testing import run_agent

    return run_agent
