"""This module declares `newt serve` and the commands that run one service."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from newt_cli.options import Config
from newt_cli.serve.environment import Service


def serve(
    config: Config = None,
    split: Annotated[
        bool, typer.Option("--split", help="Run each service as a child process. Needs nats-server.")
    ] = False,
) -> None:
    """Run all four services, in one process unless --split is given."""
    from newt_cli.configuration import load
    from newt_cli.serve.lifetime import run

    settings = load(config)
    name = f"newt on {settings.server.listen}"
    if split:
        from newt_cli.serve.split import open_split

        run(name, settings.log, open_split(settings))
    else:
        from newt_cli.serve.shapes import open_newt

        run(name, settings.log, open_newt(settings))


def one_service(service: Service) -> Callable[[Path | None], None]:
    def command(config: Config = None) -> None:
        from newt_cli.configuration import load
        from newt_cli.serve.lifetime import run
        from newt_cli.serve.shapes import open_service

        settings = load(config)
        run(service, settings.log, open_service(service, settings))

    return command
