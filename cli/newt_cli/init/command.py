"""This module declares the options of `newt init`."""

from pathlib import Path
from typing import Annotated

import typer


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="It is created if need be.")],
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="N", help="newt's port. Default: 7878, or the next free."),
    ] = None,
    app_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="N", help="The app's port. Default: 8000, or the next free."),
    ] = None,
) -> None:
    """Write a working agent, its server.toml and a test. It needs no API key.

    No file is overwritten: if one of them exists, nothing is written.
    """
    if port and port == app_port:
        raise typer.BadParameter("it must differ from --port", param_hint="--app-port")

    from newt_cli.init import project

    project.init(folder, port, app_port)
