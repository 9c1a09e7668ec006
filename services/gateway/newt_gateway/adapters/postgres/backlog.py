"""Measure how much work waits in Postgres, each time that the metrics are scraped.

The gateway does this, since a backlog matters most when no runner is left. Each query walks a partial index,
so it costs in proportion to what is due, dead or undelivered, however many sessions are idle.
"""

import asyncio
import logging
from datetime import timedelta

from newtcore.errors import Unavailable
from newtcore.ports.store import LONGEST_WAIT_SECONDS
from newtinfra.postgres.database import Database
from newtinfra.settings import Settings
from newtinfra.telemetry.metrics import Gauge

log = logging.getLogger(__name__)

_UP = Gauge("newt_backlog_readable", "Whether Postgres answered for this scrape.")
_GAUGES = {
    "age": Gauge("newt_inbox_age_seconds", "How long the oldest waiting event has waited.", "agent"),
    "events": Gauge("newt_inbox_events", "Events that wait for a turn, or for another try.", "agent"),
    "due": Gauge("newt_sessions_due", "Sessions that wait for a runner to claim them.", "agent"),
    "failing": Gauge("newt_sessions_failing", "Sessions whose last try at a turn was put off.", "agent"),
    "dead": Gauge("newt_dead_events", "Events whose turn failed for good.", "agent"),
    "webhooks": Gauge("newt_webhooks_failing", "Sessions whose next webhook has failed.", "agent"),
}

_TIMEOUT_SECONDS = 3
# Without this, a plan that was made while the tables were small would still scan them once they are large.
BY_INDEX = "SET LOCAL enable_seqscan = off; SET LOCAL enable_mergejoin = off"
# A session with a waiting event is due, leased or waiting to retry. In each case its `due_at` is at most $2
# in the future, so the query need not read other sessions.
BACKLOG = """
WITH dead AS (
    SELECT (SELECT agent FROM sessions WHERE id = session_id) AS agent, count(*) AS events
    FROM events WHERE state = 'dead' GROUP BY session_id
)
SELECT a.name AS agent, waiting.*,
       (SELECT sum(events) FROM dead WHERE agent = a.name) AS dead,
       (SELECT count(last_error) FROM webhooks WHERE agent = a.name AND due_at IS NOT NULL) AS webhooks
FROM unnest($1::text[]) a (name), LATERAL (
    SELECT extract(epoch FROM now() - min(inbox.oldest)) AS age, sum(inbox.events) AS events,
           count(*) FILTER (WHERE s.due_at <= now()) AS due, count(*) FILTER (WHERE s.failures > 0) AS failing
    FROM unnest(ARRAY[0, 1, 2]::smallint[]) l (lane),
         LATERAL (
             SELECT * FROM sessions WHERE agent = a.name AND lane = l.lane AND due_at <= now() + $2
             ORDER BY due_at  -- as only sessions_due gives them
         ) s,
         LATERAL (
             SELECT min(ready) AS oldest, count(*) AS events
             FROM events, coalesce(deliver_at, received_at + hold, received_at) ready
             WHERE session_id = s.id AND state = 'open' AND ready <= now() AND NOT s.paused
               -- The events of a turn that is running well wait for nothing.
               AND NOT (inbox_id = ANY (s.taken) AND s.failures = 0
                        AND s.owner IS NOT NULL AND s.due_at > now())
         ) inbox
) waiting
"""


async def read_backlog(database: Database, settings: Settings) -> None:
    horizon = timedelta(seconds=max(LONGEST_WAIT_SECONDS, settings.runner.lease_seconds))
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS), database.transaction() as connection:
            await connection.execute(BY_INDEX)
            rows = await connection.fetch(BACKLOG, list(settings.agents), horizon)
    except (Unavailable, TimeoutError) as error:
        log.warning("cannot read the backlog, so its gauges keep their last values: %s", error)
        _UP.set(0)
        return
    _UP.set(1)
    for row in rows:
        for column, gauge in _GAUGES.items():
            gauge.set(float(row[column] or 0), row["agent"])
