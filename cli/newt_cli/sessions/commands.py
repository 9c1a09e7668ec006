"""This module declares the options of `newt sessions`, `history`, `follow`, `cancel` and `retry`."""

from typing import Annotated

import typer

from newt_cli.options import (
    Config,
    Json,
    ScopeArgument,
    SessionArgument,
    TokenEnv,
    Url,
    Where,
    scope,
    session_name,
)
from newtapi.requests import SessionFilter


def sessions(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="A name under \\[agents].")],
    state: Annotated[SessionFilter | None, typer.Option(help="Only the sessions in this state.")] = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant's sessions.")] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many to list. 0 lists all.")] = 100,
    json: Json = False,
    config: Config = None,
    url: Url = None,
    token_env: TokenEnv = None,
) -> None:
    """List an agent's sessions, and what is wrong with those that fail."""
    if scope(agent)[1]:
        raise typer.BadParameter("name only the agent. `newt history` shows one session")

    from newt_cli import remote
    from newt_cli.sessions import run

    remote.run(run.list_sessions(Where(config, url, token_env), agent, state, tenant, limit, json))


def history(
    session: SessionArgument,
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest entries.")] = None,
    json: Json = False,
    config: Config = None,
    url: Url = None,
    token_env: TokenEnv = None,
) -> None:
    """Show what a session has kept, turn by turn."""
    from newt_cli import remote
    from newt_cli.sessions import run

    remote.run(run.history(Where(config, url, token_env), *session_name(session), last, json))


def follow(
    session: SessionArgument,
    after: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Start after this frame; 0 is the oldest kept. Default: now."),
    ] = None,
    turns: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after this many turns.")] = None,
    json: Json = False,
    config: Config = None,
    url: Url = None,
    token_env: TokenEnv = None,
) -> None:
    """Follow a session's live feed, until Ctrl-C."""
    from newt_cli import remote
    from newt_cli.sessions import run

    remote.run(run.follow(Where(config, url, token_env), *session_name(session), after, turns, json))


def cancel(
    session: SessionArgument, config: Config = None, url: Url = None, token_env: TokenEnv = None
) -> None:
    """Stop a session's open turn. What it has done stays in history."""
    from newt_cli import remote
    from newt_cli.sessions import run

    remote.run(run.cancel(Where(config, url, token_env), *session_name(session)))


def retry(
    target: ScopeArgument,
    event: Annotated[str | None, typer.Option(metavar="ID", help="Only this event of the session.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List them, and why each is dead.")] = False,
    json: Json = False,
    config: Config = None,
    url: Url = None,
    token_env: TokenEnv = None,
) -> None:
    """Queue dead events again: those whose turn failed for good."""
    agent, key = scope(target)
    if event is not None and not (key and event):
        raise typer.BadParameter("it needs an id, and a session as AGENT/KEY", param_hint="--event")

    from newt_cli import remote
    from newt_cli.sessions import run

    remote.run(run.retry(Where(config, url, token_env), agent, key, event, dry_run, json))
