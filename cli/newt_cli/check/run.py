"""Run all the checks at the same time, and print their findings in a fixed order."""

import asyncio
import logging
from collections.abc import AsyncIterator
from pathlib import Path

import uvloop
from rich.text import Text

from newt_cli import configuration
from newt_cli.check.agents import probe_agent
from newt_cli.check.findings import Finding, failure
from newt_cli.check.servers import probe_database, probe_gateway, probe_route
from newt_cli.remote import require_agent
from newt_cli.terminal import count, one_line, print_json, say, spinner
from newtinfra.logs import configure_logging
from newtinfra.settings import Settings, SettingsError
from newtinfra.settings.load import config_file

_MARKS = {"ok": Text("ok  ", "green"), "note": Text("note", "yellow"), "failed": Text("FAIL", "bold red")}


def check(
    config: Path | None, agent: str | None, session: str, tenant: str | None, call_models: bool, json: bool
) -> int:
    """Run every check, print the findings, and return the exit status."""
    configure_logging(logging.ERROR)
    show = print_json if json else _show
    try:
        settings = configuration.load(config)
    except SettingsError as error:
        show(failure("configuration", error))
        return 1
    if agent is not None:
        require_agent(settings, agent)
    show(Finding("ok", "configuration", str(config_file(config))))

    async def run() -> int:
        probes = _probes(settings, agent, session, tenant, call_models)
        running = {subject: asyncio.create_task(_collect(probe)) for subject, probe in probes.items()}
        failures = 0
        for subject, task in running.items():
            with spinner(f"Trying {subject}"):
                findings = await task
            for finding in findings:
                show(finding)
                failures += finding.status == "failed"
        return failures

    failures = uvloop.run(run())
    if not json:
        say(
            (f"\n{count(failures, 'thing')} to fix.", "bold red") if failures else ("\nAll is well.", "green")
        )
    return 1 if failures else 0


def _probes(
    settings: Settings, agent: str | None, session: str, tenant: str | None, call_models: bool
) -> dict[str, AsyncIterator[Finding]]:
    return {
        "the database": probe_database(settings),
        **{f"route {name}": probe_route(settings, name, call_models) for name in settings.routes},
        **{
            f"agent {name}": probe_agent(settings, name, session, tenant)
            for name in settings.agents
            if agent in (None, name)
        },
        "newt": probe_gateway(settings),
    }


async def _collect(probe: AsyncIterator[Finding]) -> list[Finding]:
    return [finding async for finding in probe]


def _show(finding: Finding) -> None:
    say(
        _MARKS[finding.status],
        "  ",
        one_line(f"{finding.subject:22}", "bold"),
        "  ",
        one_line(finding.detail),
    )
    if finding.fix:
        say("      ", one_line(f"→ {finding.fix}", "cyan"))
