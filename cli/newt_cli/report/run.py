"""Read an agent's ledger or a session's turns, and print the sums."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec.structs import replace
from rich.text import Text

from newt_cli.options import Where
from newt_cli.remote import connect, settings_for
from newt_cli.report.costs import Line, Pricing, Report, from_ledger, price_today
from newt_cli.terminal import count, one_line, print_json, say, show, table
from newtapi.records import MissCause
from newtapi.requests import MAX_PAGE
from newtinfra.settings.routes import Price
from newtkit.client import ApiError, Client, Session

# The ledger does not say why the cache was missed, so the turns of this many sessions are read for that.
_SAMPLE = 50
_CAUSES: dict[MissCause, str] = {
    "first_turn": "Nothing was cached yet.",
    "new_instructions": "The instructions changed. Keep what varies in the turn's instructions.",
    "new_tools": "The tool list changed.",
    "new_skills": "The list of skills changed.",
    "new_pinned": "Pinned text changed. Keep what varies in the turn's instructions.",
    "compaction": "A checkpoint replaced history. A larger history_budget makes that rarer.",
    "excerpted": "The prompt was cut to fit the model.",
    "model_change": "Another route answered, as when a chain falls back.",
    "effort_change": "The effort changed. Try one effort for all calls.",
    "idle": "The cache expired between turns. See the route's cache_ttl.",
    "provider": "newt's prompt was unchanged. The host may not cache it, or it is too short.",
}


async def report(
    where: Where,
    agent: str,
    key: str | None,
    since: datetime | None,
    given: Mapping[str, list[float]],
    json: bool,
) -> None:
    prices = {
        route: Price(input=fresh, cached=cached, output=output, cache_write=write)
        for route, (fresh, cached, output, write) in given.items()
    }
    routes = settings.routes if (settings := settings_for(where)) else {}

    def price(route: str, model: str, input_tokens: int) -> Price | None:
        if prices:  # The user's prices may be in another currency, so newt's own are not mixed in.
            return prices.get(route) or prices.get("")
        return price_today(routes, route, model, input_tokens)

    sums = Report()
    async with connect(where, agent) as client:
        if key:
            await _read_turns(client.session(key), since, price, sums)
        else:
            ledger = await client.usage(since=since.date() if since else None, by="route")
            sample = await _sample(client, since, price)
            sums = replace(from_ledger(ledger, price, reprice=bool(prices)), misses=sample.misses)
    for route in sorted(prices.keys() - sums.routes.keys() - {""}):
        warning = f"No call went to the route `{route}`, so its price is not used."
        say(one_line(warning, "yellow"), stderr=True)
    if json:
        print_json(_document(sums))
    else:
        _show(sums, priced=bool(prices) or any(line.cost is not None for line in sums.routes.values()))
        if not key and sums.total.model_calls:
            say((f"Cache misses are those of the first {_SAMPLE} sessions at most.", "dim"))


async def _read_turns(session: Session, since: datetime | None, price: Pricing, sums: Report) -> None:
    counted = False
    async for record in session.turns(page_size=MAX_PAGE if since is None else None):
        if since and record.started_at < since:
            break
        sums.add(record, price)
        counted = True
    sums.sessions += counted


async def _sample(client: Client, since: datetime | None, price: Pricing) -> Report:
    sums, statuses = Report(), client.sessions(page_size=_SAMPLE)
    for _ in range(_SAMPLE):
        if (status := await anext(statuses, None)) is None:
            break
        with suppress(ApiError):  # The session may have been deleted since it was listed.
            await _read_turns(client.session(status.key), since, price, sums)
    return sums


def _document(sums: Report) -> dict[str, object]:
    def figures(line: Line) -> dict[str, object]:
        fields = msgspec.structs.asdict(line)
        return {**msgspec.structs.asdict(fields.pop("usage")), "cached_share": line.cached_share, **fields}

    return msgspec.structs.asdict(sums) | {
        "total": figures(sums.total),
        "routes": {name: figures(line) for name, line in sums.routes.items()},
        "misses": {name: figures(line) for name, line in sums.misses.items()},
    }


def _money(amount: float | None) -> str:
    return "no price" if amount is None else f"{amount:,.{2 if amount >= 1 else 4}f}"


def _show(sums: Report, priced: bool) -> None:
    total = sums.total
    say(
        (f"{count(sums.turns, 'turn')} in {count(sums.sessions, 'session')}", "bold"),
        (f"  {sums.failed_turns:,} failed, {count(sums.compactions, 'compaction')}", "dim"),
    )
    if not total.model_calls:
        return
    rows = table("route", "calls", "input", "cached", "output", *["cost"] * priced, numbers=range(1, 6))
    lines = [(one_line(name), line) for name, line in sorted(sums.routes.items())]
    for name, line in lines + [(Text("all", "bold"), total)] * (len(lines) > 1):
        rows.add_row(
            name,
            f"{line.model_calls:,}",
            f"{line.usage.input_tokens:,}",
            f"{line.cached_share:.0%}",
            f"{line.usage.output_tokens:,}",
            *[_money(line.cost)] * priced,
        )
    say()
    show(rows)
    if total.cost is not None and sums.turns:
        uncached = total.cost_without_cache
        without = "" if uncached is None else f" With no cache the total is {_money(uncached)}."
        say(f"\nThat is {_money(total.cost / sums.turns)} a turn.{without}")
    elif not priced:
        say(("\nFor the cost, give the routes a `price` in server.toml.", "dim"))
    say()
    _show_misses(sums)


def _show_misses(sums: Report) -> None:
    if not sums.misses:
        say("No call missed the cache.")
        return
    uncached = {
        cause: line.usage.input_tokens - line.usage.cached_tokens for cause, line in sums.misses.items()
    }
    rows = table("cache miss", "calls", "uncached", "why", numbers=(1, 2))
    for cause in sorted(uncached, key=lambda cause: -uncached[cause]):
        rows.add_row(cause, f"{sums.misses[cause].model_calls:,}", f"{uncached[cause]:,}", _CAUSES[cause])
    show(rows)
