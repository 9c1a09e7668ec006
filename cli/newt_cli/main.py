"""The `newt` command. Each command has its own module, and imports services only when it runs."""

import sys
from typing import Annotated

import typer

from newt_cli.demo import demo
from newt_cli.environment import Service
from newt_cli.errors import explain
from newt_cli.serve import one_service, serve

_SERVICES: dict[Service, str] = {
    "gateway": "Serve the event API.",
    "runner": "Run turns.",
    "toolhost": "Call MCP servers for runners.",
    "provider-client": "Call models and context providers for runners.",
}

# Typer's own tracebacks can show local variables, and so secrets.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(demo)
app.command()(serve)
for service, summary in _SERVICES.items():
    app.command(service, help=summary, rich_help_panel="One service at a time")(one_service(service))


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
    try:
        app(prog_name="newt")
    except Exception as error:
        reason = explain(error)
        if reason is None:
            raise
        sys.exit(f"newt: {reason}")
