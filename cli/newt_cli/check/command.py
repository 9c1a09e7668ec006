"""This module declares the options of `newt check`."""

from typing import Annotated

import typer

from newt_cli.options import Config, Json


def check(
    agent: Annotated[
        str | None, typer.Argument(metavar="AGENT", help="Of the agents, check only this one.")
    ] = None,
    session: Annotated[
        str, typer.Option(metavar="KEY", help="The session whose context the app is asked for.")
    ] = "newt-check",
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="That session's tenant.")] = None,
    call_models: Annotated[
        bool, typer.Option(help="Send each route three short requests, which cost a few tokens.")
    ] = True,
    json: Json = False,
    config: Config = None,
) -> None:
    """Try the configuration, database, routes and agents; say what to fix.

    It only reads: it calls no tool or webhook, and creates no table. The exit status is 1 if anything fails.
    """

    from newt_cli.check import run

    raise typer.Exit(run.check(config, agent, session, tenant, call_models, json))
