-- Moves charges into the totals by day, and raises the alerts that they call for. One runner does it at a time.
CREATE FUNCTION roll_up_charges(most integer, alert_percents integer[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    watched record;
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('roll_up_charges')) OR NOT EXISTS (SELECT FROM charges) THEN
        RETURN;
    END IF;
    FOR watched IN
        WITH moved AS (
            DELETE FROM charges WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM charges c WHERE reservation IS NULL OR NOT still_reserved(c)
                LIMIT most FOR UPDATE SKIP LOCKED
            ))
            RETURNING *
        ), totals AS (
            INSERT INTO ledger AS l
            SELECT agent, tenant, day, route, model, sum(sessions), sum(turns), sum(failed_turns), sum(compactions),
                   sum(attempts), sum(input_tokens), sum(cached_tokens), sum(cache_write_tokens), sum(output_tokens),
                   sum(usd), sum(hour_write_tokens)
            FROM moved GROUP BY agent, tenant, day, route, model, usd IS NULL
            ON CONFLICT (agent, tenant, day, route, model, (usd IS NULL)) DO UPDATE SET
                sessions = l.sessions + excluded.sessions,
                turns = l.turns + excluded.turns,
                failed_turns = l.failed_turns + excluded.failed_turns,
                compactions = l.compactions + excluded.compactions,
                attempts = l.attempts + excluded.attempts,
                input_tokens = l.input_tokens + excluded.input_tokens,
                cached_tokens = l.cached_tokens + excluded.cached_tokens,
                cache_write_tokens = l.cache_write_tokens + excluded.cache_write_tokens,
                output_tokens = l.output_tokens + excluded.output_tokens,
                hour_write_tokens = l.hour_write_tokens + excluded.hour_write_tokens,
                usd = l.usd + excluded.usd
        ), by_session AS (
            INSERT INTO session_spending AS s
            SELECT session_id, day, sum(input_tokens + output_tokens), coalesce(sum(usd), 0)
            FROM moved WHERE session_id IN (SELECT id FROM sessions) GROUP BY session_id, day
            ON CONFLICT (session_id, day) DO UPDATE SET tokens = s.tokens + excluded.tokens, usd = s.usd + excluded.usd
        )
        SELECT DISTINCT agent, tenant, budget, period_start(budget, day) AS since FROM moved WHERE budget IS NOT NULL
    LOOP
        PERFORM raise_alerts(watched.agent, watched.tenant, watched.budget, watched.since, spent, alert_percents, false)
        FROM spending(watched.agent, watched.tenant, NULL, watched.budget, watched.since);
    END LOOP;
END $$;
