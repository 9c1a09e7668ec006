-- Stores a write's charges, and deletes the reservations that it settles. An attempt is charged to the day
-- and the tenant of its reservation. The caller holds the session's lock, and has not yet added this turn to
-- `s.turns`, so that a session's first turn can be recognised.
CREATE FUNCTION add_charges(s sessions, items charge[], settled integer[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    s.agent := paying_agent(s);
    IF s.rehearsal THEN
        s.tenant := 'newt/rehearsal';  -- No tenant can have this name, so no budget counts it.
    END IF;
    WITH reserved AS (
        DELETE FROM charges
        WHERE cardinality(settled) > 0 AND session_id = s.id AND leased_at = s.leased_at AND reservation = ANY (settled)
        RETURNING reservation, tenant, day, session_id, budget
    )
    INSERT INTO charges (agent, tenant, day, session_id, budget, route, model, sessions, turns, failed_turns,
                         compactions, attempts, input_tokens, cached_tokens, cache_write_tokens, output_tokens,
                         hour_write_tokens, usd)
    SELECT s.agent, coalesce(r.tenant, s.tenant, ''), coalesce(r.day, utc_today()), r.session_id, r.budget, i.route,
           i.model, (i.kind <> 'attempt' AND s.turns = 0)::integer, (i.kind <> 'attempt')::integer,
           (i.kind = 'failed_turn')::integer, (i.kind = 'compaction')::integer, (i.kind = 'attempt')::integer,
           i.input_tokens, i.cached_tokens, i.cache_write_tokens, i.output_tokens, i.hour_write_tokens, i.usd
    FROM unnest(items) i LEFT JOIN reserved r USING (reservation);
END $$;
