"""This is the `newt` command. Each subcommand has its own module, and imports services only when it runs."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from newt_cli.chat.command import chat
from newt_cli.check.command import check
from newt_cli.compose.command import PASS_THROUGH, compose
from newt_cli.demo.command import demo
from newt_cli.errors import explain
from newt_cli.init.command import init
from newt_cli.loadtest.commands import loadtest
from newt_cli.replay.command import replay
from newt_cli.report.command import report
from newt_cli.serve.commands import one_service, serve
from newt_cli.serve.environment import Service
from newt_cli.serve.health import health
from newt_cli.sessions.commands import cancel, follow, history, retry, sessions

_SERVICES: dict[Service, str] = {
    "gateway": "Serve the event API.",
    "runner": "Run turns.",
    "toolhost": "Call MCP servers for runners.",
    "provider-client": "Call models and context providers for runners.",
}

# Typer's own tracebacks can show local variables, and so secrets.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Build and run an agent": (demo, init, serve, check, chat),
    "Sessions": (sessions, history, follow, cancel, retry),
    "Measure": (report, replay),
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.command(rich_help_panel="Build and run an agent", context_settings=PASS_THROUGH)(compose)
app.add_typer(loadtest, name="loadtest", rich_help_panel="Measure")
for service, summary in _SERVICES.items():
    app.command(service, help=summary, rich_help_panel="One service at a time")(one_service(service))
app.command(rich_help_panel="One service at a time")(health)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"newt {version('newt-runtime')}")
        raise typer.Exit


@app.callback()
def newt(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A durable agent runtime: one long-lived agent per customer."""


def main() -> None:
    _run(app, "newt")


def loadtest_main() -> None:
    _run(loadtest, "newt-loadtest")


def replay_main() -> None:
    alone = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    alone.command(no_args_is_help=True)(replay)
    _run(alone, "newt-replay")


def _run(commands: typer.Typer, name: str) -> None:
    try:
        commands(prog_name=name)
    except Exception as error:
        reason = explain(error)
        if reason is None:
            raise
        sys.exit(f"{name}: {reason}")
