"""This module declares the options of `newt compose`."""

import os
import shutil
from pathlib import Path
from typing import Annotated

import typer

from newt_cli.options import Config
from newtcore.errors import Unavailable

# Everything from the first argument on is for Docker, options included.
PASS_THROUGH = {"allow_interspersed_args": False, "ignore_unknown_options": True}


def compose(
    arguments: Annotated[list[str], typer.Argument(metavar="ARGUMENTS...", help="Those of docker compose.")],
    config: Config = None,
    clone: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", envvar="NEWT_CLONE", help="newt's source. Default: where it was installed from."
        ),
    ] = None,
) -> None:
    """Run this project on the Compose stack: `newt compose up`, `newt compose logs`, and so on."""
    from newt_cli.compose.project import prepare

    if not (docker := shutil.which("docker")):
        raise Unavailable("found no docker on PATH. Install Docker with its Compose plugin")
    options, environment = prepare(config, clone, starting="up" in arguments)
    os.execve(docker, [docker, "compose", *options, *arguments], environment)
