"""This module declares the options of `newt chat`."""

from typing import Annotated

import typer

from newt_cli.options import Config, SessionArgument, Timeout, TokenEnv, Url, Where, session_name


def chat(
    session: SessionArgument,
    message: Annotated[
        str | None, typer.Argument(metavar="MESSAGE", help="Send only this, show the answer and exit.")
    ] = None,
    timeout: Timeout = 180,
    config: Config = None,
    url: Url = None,
    token_env: TokenEnv = None,
) -> None:
    """Chat with an agent in one session. Its tools run for real.

    Without a terminal, each line of standard input is a message, and a turn that fails ends it with status 1.
    """
    if message is not None and not message.strip():
        raise typer.BadParameter("the message is blank")

    from newt_cli import remote
    from newt_cli.chat import conversation

    where = Where(config, url, token_env)
    raise typer.Exit(remote.run(conversation.chat(where, *session_name(session), message, timeout)))
