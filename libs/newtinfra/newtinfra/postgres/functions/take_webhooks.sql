-- Takes due webhooks, up to the room of each agent's lane, and hides them from other runners for `hold`.
-- Every runner calls this each second, and planning the statement would cost more than running it.
CREATE FUNCTION take_webhooks(agents text[], lanes smallint[], rooms integer[], hold interval) RETURNS SETOF webhooks
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    UPDATE webhooks SET due_at = clock_timestamp() + hold, attempts = attempts + 1, sending = true
    WHERE ctid = ANY (ARRAY(
        SELECT due.ctid FROM unnest(agents, lanes, rooms) a (name, lane, room), LATERAL (
            SELECT ctid FROM webhooks WHERE agent = a.name AND lane = a.lane AND due_at <= now()
            ORDER BY due_at LIMIT a.room FOR UPDATE SKIP LOCKED
        ) due
    ))
    RETURNING *;
END $$;
