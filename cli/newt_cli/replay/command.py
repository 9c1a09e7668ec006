"""This module declares the options of `newt replay`."""

from pathlib import Path
from typing import Annotated

import typer

from newt_cli.options import Config, Json, TokenEnv, Url, Where, scope

_SAMPLE = 20
_REPORT = Path("replay.html")


def replay(
    source: Annotated[
        str, typer.Argument(metavar="AGENT[/KEY]", help="A session, or an agent to replay its recent ones.")
    ],
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[AGENT[/NEW_KEY]]", help="Where to replay. With a key, the new session is kept."
        ),
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Let the tools run for real.")] = False,
    fail_on_diff: Annotated[
        bool, typer.Option("--fail-on-diff", help="Exit with 1 if a turn differs.")
    ] = False,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of the configured models, in place of the app's.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"How many recent sessions. Default: {_SAMPLE}.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Write an HTML report. For a sample: {_REPORT}.")
    ] = None,
    from_turn: Annotated[
        int, typer.Option(min=0, metavar="N", help="Copy the first N turns in, and replay those after.")
    ] = 0,
    turns: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after replaying N.")] = None,
    timeout: Annotated[
        float, typer.Option(min=1, metavar="SECONDS", help="How long to wait for each turn.")
    ] = 180,
    json: Json = False,
    config: Config = None,
    url: Url = None,
    token_env: TokenEnv = None,
) -> None:
    """Run past turns again, and compare then and now.

    Without --live it is a rehearsal: reads are real, and no write, message, webhook or timer leaves newt.
    """
    agent, key = scope(source)
    new_agent, new_key = scope(target) if target else (agent, None)
    if key and sample:
        raise typer.BadParameter("give an agent without a key", param_hint="--sample")
    if new_key and not key:
        raise typer.BadParameter("a sample of sessions cannot go to one key: name only the agent")
    if live and not new_key:
        raise typer.BadParameter(
            "it takes one session, and AGENT/NEW_KEY to replay it in", param_hint="--live"
        )

    from newt_cli import remote
    from newt_cli.replay import run

    plan = run.Plan(agent, key, sample or _SAMPLE, new_agent, new_key, live, model, from_turn, turns, timeout)
    report = report or (None if key else _REPORT)
    raise typer.Exit(remote.run(run.replay(Where(config, url, token_env), plan, json, report, fail_on_diff)))
