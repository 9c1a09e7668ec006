"""This module declares the options of `newt report`."""

import math
import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from newt_cli.options import Config, Json, ScopeArgument, TokenEnv, Url, Where, scope

_UNITS = {"m": "minutes", "h": "hours", "d": "days"}


def report(
    target: ScopeArgument,
    price: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PRICES",
            help="Other prices than newt's own, per million tokens: INPUT,CACHED,OUTPUT, and a fourth if "
            "cache writes cost more than input. "
            "Start with ROUTE= to price one route, and repeat the option for the others.",
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="How far back to go: 30m, 24h or 7d. An agent has whole UTC days."),
    ] = None,
    json: Json = False,
    config: Config = None,
    url: Url = None,
    token_env: TokenEnv = None,
) -> None:
    """Show tokens, the cached share, cost, and why the cache was missed.

    For example: newt report assistant --since 7d
    """
    prices, start = dict(map(_price, price or ())), _start(since) if since is not None else None

    from newt_cli import remote
    from newt_cli.report import run

    remote.run(run.report(Where(config, url, token_env), *scope(target), start, prices, json))


def _price(text: str) -> tuple[str, list[float]]:
    route, _, figures = text.rpartition("=")
    try:
        numbers = [float(each.strip().strip("$€£")) for each in figures.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) not in (3, 4) or not all(0 <= each < math.inf for each in numbers):
        raise typer.BadParameter("expected three or four prices, such as 3,0.30,15", param_hint="--price")
    return route.strip(), [*numbers, numbers[0]][:4]


def _start(age: str) -> datetime:
    if not (parts := re.fullmatch(r"([0-9]{1,5})([mhd])", age.strip())):
        raise typer.BadParameter("expected an age such as 30m, 24h or 7d", param_hint="--since")
    return datetime.now(UTC) - timedelta(**{_UNITS[parts[2]]: int(parts[1])})
