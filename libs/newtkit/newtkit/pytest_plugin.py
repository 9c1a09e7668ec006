"""This plugin provides the `newt` fixture. pytest loads it in every project, so its imports are late."""

from functools import partial
from typing import Any

import pytest

_PROPERTY = "newt_evaluation"


@pytest.fixture
def newt(request: pytest.FixtureRequest) -> Any:
    """`async with newt(agent, script) as run:` runs an agent on a real newt, with any model."""
    from newtkit.testing import run_agent

    # A test's properties reach the summary from xdist's workers too, and go into a JUnit file.
    properties = request.node.user_properties
    return partial(run_agent, report=lambda evaluation: properties.append((_PROPERTY, str(evaluation))))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = (
        report
        for kind in ("passed", "failed", "xfailed", "xpassed")
        for report in terminalreporter.getreports(kind)
    )
    lines = [
        f"{each.nodeid}: {text}"
        for each in reports
        for name, text in each.user_properties
        if name == _PROPERTY
    ]
    if lines:
        terminalreporter.section("evaluations")
        terminalreporter.line("\n".join(lines))
