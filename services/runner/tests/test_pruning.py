"""Pruning, on real Postgres."""

from datetime import timedelta

import pytest

from newt_runner.adapters.pruning import BATCH, delete_expired, prune
from newtinfra.postgres.database import open_database
from newtinfra.settings.tables import Retention
from support.stores import PATIENT

ROWS = """
CREATE FUNCTION ago(days float8) RETURNS timestamptz RETURN now() - days * interval '1 day';
INSERT INTO sessions (agent, key, prefix) VALUES ('a', 'busy', 'named'), ('a', 'idle', NULL);
INSERT INTO events (session_id, id, inbox_id, state, steers, interactive, received_at, consumed_at, body)
VALUES
    (1, 'old', 1, 'consumed', true, true, ago(99), ago(31), ''),
    (1, 'young', 2, 'consumed', true, true, ago(99), ago(29), ''),
    (1, 'open', 3, 'open', true, true, ago(99), NULL, ''),
    (1, 'dead', 4, 'dead', true, true, ago(99), NULL, '');
INSERT INTO frames VALUES (1, 1, ago(6.9), 'overtaken'), (1, 2, ago(7.1), 'old'), (1, 3, ago(6), 'young');
INSERT INTO tombstones VALUES ('old', 1, ago(8)), ('young', 1, ago(6));
INSERT INTO prefixes VALUES ('old', ago(8), ''), ('young', ago(6), ''), ('named', ago(99), '');
INSERT INTO files (session_id, name, media_type, source, used, stored_at)
VALUES (1, 'old', '', 'app', false, ago(2)), (1, 'young', '', 'app', false, now()),
       (1, 'used', '', 'app', true, ago(99));
INSERT INTO session_spending VALUES (1, ago(42), 42, 0), (1, ago(31), 31, 0);
INSERT INTO budget_alerts (agent, tenant, since, budget, percent, spent, due_at)
VALUES ('a', 'old', ago(42), '{}', 80, 0, NULL), ('a', 'young', ago(31), '{}', 80, 0, NULL),
       ('a', 'undelivered', ago(99), '{}', 80, 0, now());
INSERT INTO history VALUES (1, 0, gen_random_uuid(), 0, 1, 'said');
"""
ALWAYS = {"prefix old", "spending 42", "alert old"}  # No setting keeps these.
LEFT = """
SELECT 'event ' || id FROM events
UNION SELECT 'frame ' || encode(lines, 'escape') FROM frames
UNION SELECT 'tombstone ' || encode(name, 'escape') FROM tombstones
UNION SELECT 'prefix ' || encode(digest, 'escape') FROM prefixes
UNION SELECT 'file ' || name FROM files
UNION SELECT 'spending ' || tokens FROM session_spending
UNION SELECT 'alert ' || tenant FROM budget_alerts
UNION SELECT 'history ' || encode(body, 'escape') FROM history
"""


@pytest.fixture
async def database(database_url):
    async with open_database(database_url, PATIENT) as database:
        await database.execute(ROWS)
        yield database


async def pruned(database, retention):
    before = {row[0] for row in await database.fetch(LEFT)}
    await prune(database, retention)
    return before - {row[0] for row in await database.fetch(LEFT)}


async def test_only_what_has_expired_goes_and_the_feed_keeps_no_hole(database):
    expired = {"event old", "frame old", "frame overtaken", "tombstone old", "file old"} | ALWAYS
    assert await pruned(database, Retention()) == expired


async def test_zero_keeps_for_ever(database):
    assert await pruned(database, Retention(inbox_days=0, live_days=0, unused_file_days=0)) == ALWAYS


async def test_a_backlog_goes_in_batches(database):
    await database.execute(
        "INSERT INTO frames SELECT 2, n, ago(99 - n / 1e4), 'backlog' FROM generate_series(1, $1) n",
        BATCH * 3,
    )
    assert await delete_expired(database, "frames", timedelta(days=7), BATCH) == BATCH
    assert "frame backlog" in await pruned(database, Retention())


async def test_a_row_in_use_is_passed_over_without_waiting(database):
    async with database.transaction() as storing:
        await storing.execute("UPDATE prefixes SET stored_at = now() WHERE digest = 'old'")
        assert "prefix old" not in await pruned(database, Retention())
