"""The gauges that are read from Postgres."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from newt_gateway.adapters.postgres import backlog
from newt_gateway.adapters.postgres.backlog import BACKLOG, BY_INDEX, read_backlog
from newtcore.codec import restore
from newtinfra.postgres.database import open_database
from newtinfra.telemetry.metrics import meter
from support.stores import PATIENT

SETTINGS = replace(PATIENT, agents={"a": None, "idle": None})
# Each has one event, which came `age` ago. The intervals are from now.
SESSIONS = """
WITH given (key, due, owner, failures, paused, state, age, timer) AS (VALUES
    ('due',       interval '-20 s', NULL, 0, false, 'open', interval '20 s', NULL::interval),
    ('put off',   '290 s',          NULL, 9, false, 'open', '1 h',           NULL),
    ('running',   '200 s',          'r',  0, false, 'open', '2 h',           NULL),
    ('orphaned',  '-1 s',           'r',  0, false, 'open', '30 s',          NULL),
    ('paused',    NULL,             NULL, 0, true,  'open', '3 h',           NULL),
    ('timer',     '200 s',          NULL, 0, false, 'open', '4 h',           '200 s'),
    ('due timer', '-5 s',           NULL, 0, false, 'open', '5 h',           '-5 s'),
    ('dead',      NULL,             NULL, 0, false, 'dead', '6 h',           NULL)
), made AS (
    INSERT INTO sessions (agent, key, due_at, owner, failures, paused, taken)
    SELECT 'a', key, now() + due, owner, failures, paused, '{1}' FROM given RETURNING id, key
), hooked AS (
    INSERT INTO webhooks (session_id, agent, number, due_at, last_error, body)
    SELECT id, 'a', 1, now(), CASE key WHEN 'dead' THEN '500' END, '' FROM made
)
INSERT INTO events (session_id, id, inbox_id, state, steers, interactive, received_at, deliver_at, body)
SELECT id, 'm', 1, state, true, true, now() - age, now() + timer, '' FROM given JOIN made USING (key)
"""
IDLE = """
WITH made AS (
    INSERT INTO sessions (agent, key, due_at) SELECT 'a', n, now() + '1 day' FROM generate_series(1, 5000) n
    RETURNING id
)
INSERT INTO events (session_id, id, inbox_id, steers, interactive, received_at, deliver_at, body)
SELECT id, 'timer', 1, false, false, now(), now() + '1 day', '' FROM made
"""


@pytest.fixture
async def database(database_url):
    async with open_database(database_url, SETTINGS) as database:
        await database.execute(SESSIONS)
        yield database


@pytest.fixture
def gauges(monkeypatch):
    values = {}

    def series(metric, labels):
        return SimpleNamespace(set=lambda value: values.update({(metric.name, *labels): value}))

    monkeypatch.setattr(meter, "series", series)
    monkeypatch.setattr(backlog, "_TIMEOUT_SECONDS", 60)
    return values


async def test_only_what_waits_for_newt_is_backlog(database, gauges):
    await read_backlog(database, SETTINGS)
    assert 3600 <= gauges.pop(("newt_inbox_age_seconds", "a")) < 7200
    assert {name: value for (name, *labels), value in gauges.items() if value} == {
        "newt_backlog_readable": 1,
        "newt_inbox_events": 4,
        "newt_sessions_due": 3,
        "newt_sessions_failing": 1,
        "newt_dead_events": 1,
        "newt_webhooks_failing": 1,
    }
    assert gauges["newt_inbox_age_seconds", "idle"] == 0


async def test_a_scrape_survives_a_failure_of_postgres(database, gauges):
    await database.execute("ALTER TABLE events RENAME TO elsewhere")
    await read_backlog(database, SETTINGS)
    assert gauges == {("newt_backlog_readable",): 0}


def rows_touched(plan):
    own = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
    return own + sum(map(rows_touched, plan.get("Plans", ())))


async def test_idle_sessions_and_their_timers_cost_nothing(database):
    async def cost():
        async with database.transaction() as connection:
            await connection.execute(BY_INDEX)
            explain = f"EXPLAIN (ANALYZE, FORMAT JSON) {BACKLOG}"
            plan = await connection.fetchval(explain, ["a"], timedelta(minutes=5))
        return rows_touched(restore(plan.encode(), list)[0]["Plan"])

    await database.execute("ANALYZE")
    await database.execute(IDLE)
    assert await cost() < 300  # with statistics from when there were few
    await database.execute("ANALYZE")
    assert await cost() < 300
