"""This module declares the options of `newt demo`."""

from typing import Annotated

import typer

from newt_cli.demo.model import Protocol, choose_model
from newt_cli.options import Timeout

_MODEL = "A real model"


def demo(
    base_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A model host, such as a local one.", rich_help_panel=_MODEL),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The host's name for it.", rich_help_panel=_MODEL)
    ] = None,
    protocol: Annotated[
        Protocol | None,
        typer.Option(
            metavar="NAME",
            help="anthropic-messages, openai-responses, openai-chat or gemini. Default: the host's own, "
            "and openai-chat for an unknown host.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    key_env: Annotated[
        str | None,
        typer.Option(
            metavar="VARIABLE",
            help="The variable that holds the key for --base-url. Without it, another host gets no key.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    scripted: Annotated[
        bool, typer.Option("--scripted", help="Use the scripted model even if an API key is set.")
    ] = False,
    timeout: Timeout = 180,
) -> None:
    """Run a personal assistant on newt and embedded Postgres, and chat with it.

    With ANTHROPIC_API_KEY or OPENAI_API_KEY set, that vendor's model answers. Otherwise a script does.
    """
    if scripted and (base_url or model or protocol or key_env):
        raise typer.BadParameter("it cannot go with the options for a real model", param_hint="--scripted")
    route = None if scripted else choose_model(base_url, model, protocol, key_env)

    from newt_cli.demo.show import run_show

    raise typer.Exit(run_show(route, timeout))
