from datetime import UTC, datetime

import pytest

from newt_gateway.adapters.postgres.sessions import PostgresSessions

SESSIONS = """
INSERT INTO sessions (agent, key) SELECT 'a', n FROM generate_series(1, 5000) n;
INSERT INTO sessions (agent, key, paused, last_error, turn)
VALUES ('a', 'z', true, 'down', gen_random_uuid());
ANALYZE
"""
ROWS_READ = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'sessions'"


@pytest.mark.parametrize("state", ["failing", "running", "paused"])
async def test_a_filter_reads_no_idle_session(api, state):
    await api.database.execute(SESSIONS)
    async with api.database.transaction() as connection:
        before = await connection.fetchval(ROWS_READ)
        found = await PostgresSessions(connection).statuses("a", state, "", 101)
        assert [session["key"] for session in found] == ["z"]
        assert 0 < await connection.fetchval(ROWS_READ) - before < 20


@pytest.mark.parametrize("state", [None, "failing", "running", "paused"])
async def test_a_tenants_list_reads_no_other_tenants_sessions(api, state):
    await api.database.execute(SESSIONS)
    await api.database.execute(
        "UPDATE sessions SET tenant = CASE WHEN key = 'z' THEN 'small' ELSE 'big' END;"
        "UPDATE sessions SET last_error = 'down' WHERE key IN ('1', '2'); ANALYZE sessions"
    )
    async with api.database.transaction() as connection:
        before = await connection.fetchval(ROWS_READ)
        found = await PostgresSessions(connection).statuses("a", state, "", 2, "small")
        assert [session["key"] for session in found] == ["z"]
        assert 0 < await connection.fetchval(ROWS_READ) - before < 20


async def test_the_most_recent_sessions_are_found_without_reading_the_rest(api):
    await api.database.execute(SESSIONS)
    await api.database.execute("UPDATE sessions SET active_at = now() WHERE key = '7'")
    async with api.database.transaction() as connection:
        before = await connection.fetchval(ROWS_READ)
        found = await PostgresSessions(connection).statuses("a", None, (datetime.now(UTC), ""), 2, None)
        assert [session["key"] for session in found] == ["7", "z"]
        assert 0 < await connection.fetchval(ROWS_READ) - before < 20
