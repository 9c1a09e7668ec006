-- Tells a running turn what has reached its inbox. It returns no row if the lease is lost.
CREATE FUNCTION read_waiting(
    session bigint, lease_epoch bigint, since timestamptz, known bigint[], take boolean,
    max_events integer, max_bytes integer
) RETURNS TABLE (last_event bigint, cancel boolean, live_seq bigint, steers arrival[], interactive boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    s sessions;
BEGIN
    SELECT * INTO s FROM sessions
    WHERE id = session AND epoch = lease_epoch AND leased_at = since AND owner IS NOT NULL FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    steers := CASE WHEN take AND NOT s.paused THEN next_events(s.id, true, true, known, max_events, max_bytes) ELSE '{}' END;
    IF cardinality(steers) > 0 THEN
        UPDATE sessions SET taken = taken || ARRAY(SELECT inbox_id FROM unnest(steers)) WHERE id = s.id;
    END IF;
    RETURN QUERY SELECT s.last_event, s.cancel, s.live_seq, steers, inbox.interactive AND NOT s.paused
                 FROM inbox_due(s.id) inbox;
END $$;
