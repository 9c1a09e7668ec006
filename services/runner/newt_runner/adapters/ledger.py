"""These adapters reserve budget, total up spending and queue budget alerts, all in Postgres."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any

from asyncpg import Record
from msgspec.structs import astuple

from newt_runner.webhooks import AgentLane, Delivery, Lane
from newtapi.records import TurnRecord, Usage
from newtapi.tenants import Budget, BudgetAlert
from newtcore.codec import encode, restore
from newtcore.errors import Unavailable
from newtcore.ports.budgets import ALERT_PERCENTS, Charge, Defaults, Refusal, Reserved
from newtcore.ports.store import Lease
from newtinfra.postgres.batch import GroupCommit
from newtinfra.postgres.database import Database
from newtinfra.prices import list_price, price_of
from newtinfra.settings.routes import Route

log = logging.getLogger(__name__)

_ROLL_UP_SECONDS = 2
_ROLL_UP_ROWS = 50_000

_RESERVE = "SELECT * FROM reserve_attempts($1, $2)"
_UNPRICED = "SELECT DISTINCT route, model FROM ledger WHERE usd IS NULL"
# This prices ledger rows and moves them to `charges`. The next roll-up adds them to the priced totals.
_PRICE = """
WITH unpriced AS (
    DELETE FROM ledger WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ledger WHERE usd IS NULL AND route = $1 AND model = $2 FOR UPDATE SKIP LOCKED
    ))
    RETURNING *
)
INSERT INTO charges (agent, tenant, day, route, model, attempts,
                     input_tokens, cached_tokens, cache_write_tokens, output_tokens, hour_write_tokens, usd)
SELECT agent, tenant, day, route, model, attempts,
       input_tokens, cached_tokens, cache_write_tokens, output_tokens, for_an_hour,
       round((greatest(input_tokens - cached_tokens - cache_write_tokens, 0) * $4::numeric
        + cached_tokens * $5::numeric + (cache_write_tokens - for_an_hour) * $6::numeric
        + for_an_hour * $7::numeric + output_tokens * $8::numeric) / 1e6, 12)
FROM unpriced, LATERAL (
    -- Version 0.1.0 did not count writes for an hour. If the route always asks for them, all may be.
    SELECT CASE WHEN $3 AND hour_write_tokens = 0 THEN cache_write_tokens ELSE hour_write_tokens END
) writes (for_an_hour)
"""

# An alert waits behind its tenant's earlier ones, so that they arrive in order.
_TAKE_ALERTS = """
UPDATE budget_alerts SET due_at = clock_timestamp() + $3, attempts = attempts + 1
WHERE id = ANY (ARRAY(
    SELECT due.id FROM unnest($1::text[], $2::integer[]) a (name, room), LATERAL (
        SELECT id FROM budget_alerts b WHERE agent = a.name AND due_at <= now() AND NOT EXISTS (
            SELECT FROM budget_alerts e
            WHERE e.agent = b.agent AND e.tenant = b.tenant AND e.id < b.id AND e.due_at IS NOT NULL
        )
        ORDER BY due_at LIMIT a.room FOR UPDATE SKIP LOCKED
    ) due
))
RETURNING *
"""
_DELIVERED = "UPDATE budget_alerts SET due_at = NULL WHERE id = $1"
_FAILED = (
    "UPDATE budget_alerts SET due_at = now() + $3 WHERE id = $1 AND attempts = $2 AND due_at IS NOT NULL"
)


def charge_row(charge: Charge) -> tuple[Any, ...]:
    usd = None if charge.usd is None else round(Decimal(charge.usd), 12)
    return "attempt", charge.route, charge.model, *astuple(charge.usage), usd, charge.reservation


def turn_row(record: TurnRecord) -> tuple[Any, ...]:
    kind = "compaction" if record.compaction else "failed_turn" if record.outcome == "failed" else "turn"
    return kind, "", "", *astuple(Usage()), 0, None


class PostgresReservations:
    """Reservations that are asked for together share a round trip, and their tenant's lock."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._batches = GroupCommit(self._reserve_all)

    async def reserve(self, lease: Lease, defaults: Defaults, worst: Charge) -> Reserved:
        wanted = lease.session_id, lease.since, charge_row(worst), encode(defaults).decode()
        if (row := await self._batches.submit(wanted, lease.session_id, size=0)) is None:
            raise Unavailable("the session has another owner")  # The session's next write fails too.
        _, outcome, of_session, cap, spent, seconds_left = row
        if seconds_left is None:
            return "busy" if outcome == "busy" else "reserved"
        return Refusal(outcome, of_session, restore(cap.encode(), Budget), float(spent), seconds_left)

    async def _reserve_all(self, wanted: Sequence[tuple[Any, ...]]) -> list[Record | None]:
        rows = {row["place"]: row for row in await self._database.fetch(_RESERVE, wanted, ALERT_PERCENTS)}
        return [rows.get(place) for place in range(1, len(wanted) + 1)]


async def price_old_rows(database: Database, routes: Mapping[str, Route]) -> None:
    """Price the ledger's unpriced rows, which an upgrade imported or whose route had no price then."""
    for name, model in await database.fetch(_UNPRICED):
        route = routes.get(name)
        if route and route.model == model:
            price = price_of(route)
        else:  # The route has since been removed, or given another model.
            price = (route and list_price(route.host, model)) or list_price("compatible", model)
        if price:
            rates = (Decimal(str(rate)) for rate in price.rates)
            await database.execute(_PRICE, name, model, bool(route and route.cache_ttl == "1h"), *rates)


async def roll_up(database: Database, most_rows: int) -> None:
    """Add charges to the ledger's totals, and queue the budget alerts that they call for."""
    await database.execute("SELECT roll_up_charges($1, $2)", most_rows, ALERT_PERCENTS)


async def keep_rolling_up(database: Database) -> None:
    while True:
        # All runners try at the same moments, so that one does the work and the others find none.
        await asyncio.sleep(_ROLL_UP_SECONDS - time.time() % _ROLL_UP_SECONDS)
        try:
            await roll_up(database, _ROLL_UP_ROWS)
        except Unavailable as error:
            log.debug("cannot roll up the charges, which still count where they are: %s", error)


class PostgresAlertQueue:
    """This is a `WebhookQueue` for budget alerts. A delivery's `number` is the alert's id."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def take(self, room: Mapping[AgentLane, int], hold_seconds: float) -> Sequence[Delivery]:
        asked = {agent: free for (agent, lane), free in room.items() if lane == Lane.NEW}
        hold = timedelta(seconds=hold_seconds)
        rows = await self._database.fetch(_TAKE_ALERTS, [*asked], [*asked.values()], hold)
        return [Delivery(row["agent"], 0, row["id"], row["attempts"], encode(_alert(row))) for row in rows]

    async def delivered(self, delivery: Delivery) -> bool:
        await self._database.execute(_DELIVERED, delivery.number)
        return True

    async def failed(self, delivery: Delivery, error: str, wait_seconds: float) -> None:
        await self._database.execute(
            _FAILED, delivery.number, delivery.attempt, timedelta(seconds=wait_seconds)
        )


def _alert(row: Record) -> BudgetAlert:
    budget = restore(row["budget"].encode(), Budget)
    spent = int(row["spent"]) if budget.usd is None else float(row["spent"])
    return BudgetAlert(row["agent"], row["tenant"] or None, row["percent"], budget, spent, row["since"])
