"""Run all the checks at the same time, and print their findings in a fixed order."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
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
from newtinfra.settings import SettingsError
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

    probes = {"the database": probe_database(settings)}
    for name in settings.routes:
        probes[f"route {name}"] = probe_route(settings, name, call_models)
    for name in settings.agents if agent is None else [agent]:
        probes[f"agent {name}"] = probe_agent(settings, name, session, tenant)
    probes["newt"] = probe_gateway(settings)

    failures = uvloop.run(_run_probes(probes, show))
    if not json:
        verdict = f"{count(failures, 'thing')} to fix." if failures else "All is well."
        say((f"\n{verdict}", "bold red" if failures else "green"))
    return 1 if failures else 0


async def _run_probes(probes: dict[str, AsyncIterator[Finding]], show: Callable[[Finding], None]) -> int:
    """Show the findings of each probe, and return how many of them are failures."""
    running = {subject: asyncio.create_task(_collect(probe)) for subject, probe in probes.items()}
    failures = 0
    for subject, task in running.items():
        with spinner(f"Trying {subject}"):
            findings = await task
        for finding in findings:
            show(finding)
            failures += finding.status == "failed"
    return failures


async def _collect(probe: AsyncIterator[Finding]) -> list[Finding]:
    return [finding async for finding in probe]


def _show(finding: Finding) -> None:
    subject = one_line(f"{finding.subject:22}", "bold")
    say(_MARKS[finding.status], "  ", subject, "  ", one_line(finding.detail))
    if finding.fix:
        say("      ", one_line(f"→ {finding.fix}", "cyan"))
