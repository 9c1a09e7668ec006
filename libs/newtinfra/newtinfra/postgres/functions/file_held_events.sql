-- Moves held events to history. The caller built the block `written` from them without the lock, so the
-- outcome is 'changed' unless all of them are still held.
CREATE FUNCTION file_held_events(of_agent text, with_key text, held bigint[], written bytea) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    IF s.id IS NULL THEN
        RETURN 'no_session';
    ELSIF NOT s.paused OR cardinality(held) <> (
        SELECT count(*) FROM events WHERE session_id = s.id AND state = 'open' AND inbox_id = ANY (held)
    ) THEN
        RETURN 'changed';
    ELSIF NOT append_outside_turn(s, cardinality(held), written) THEN
        RETURN 'turn_open';
    END IF;
    UPDATE events SET state = 'consumed', consumed_at = now()
    WHERE session_id = s.id AND state = 'open' AND inbox_id = ANY (held);
    PERFORM store_flags(s);
    RETURN 'done';
END $$;
