"""Several commands share these options and arguments."""

from pathlib import Path
from typing import Annotated, NamedTuple

import typer

_WHERE = "Where newt is"

Config = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", help="The configuration. Default: NEWT_CONFIG, else server.toml."
    ),
]
Url = Annotated[
    str | None,
    typer.Option(
        "--url", metavar="URL", help="Default: the address in the configuration.", rich_help_panel=_WHERE
    ),
]
TokenEnv = Annotated[
    str | None,
    typer.Option(
        "--token-env",
        metavar="VARIABLE",
        help="The variable that holds the token. Default: the agent's token_env; with --url, NEWT_TOKEN.",
        rich_help_panel=_WHERE,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for a script to read.")]
Timeout = Annotated[float, typer.Option(min=1, metavar="SECONDS", help="How long to wait for a turn.")]

SessionArgument = Annotated[str, typer.Argument(metavar="AGENT/KEY", help="A session.")]
ScopeArgument = Annotated[
    str, typer.Argument(metavar="AGENT[/KEY]", help="One session, or all of an agent's.")
]


class Where(NamedTuple):
    config: Path | None = None
    url: str | None = None
    token_env: str | None = None


def scope(name: str) -> tuple[str, str | None]:
    """Split the argument into the agent, and the session's key if there is one."""
    agent, slash, key = name.partition("/")
    if not agent or (slash and not key) or "/" in key:
        raise typer.BadParameter(f"{name!r} is neither AGENT nor AGENT/KEY, such as assistant/ana")
    try:
        name.encode()
    except UnicodeError:
        raise typer.BadParameter(f"{name!r} is not UTF-8 text") from None
    return agent, key or None


def session_name(name: str) -> tuple[str, str]:
    agent, key = scope(name)
    if key is None:
        raise typer.BadParameter(f"{name!r} is only half of AGENT/KEY, such as assistant/ana")
    return agent, key
