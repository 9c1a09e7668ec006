CREATE FUNCTION cancel_turn(of_agent text, with_key text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
    discarded boolean;
    reached boolean := cancel_children(s.id);
BEGIN
    -- An answer that still waits for its turn is deleted too, which opens its question again.
    DELETE FROM events
    WHERE session_id = s.id AND state = 'open' AND starts_with(id, 'newt/answer/') AND inbox_id <> ALL (s.taken);
    discarded := FOUND;
    IF s.id IS NULL THEN
        RETURN 'no_session';
    ELSIF s.working THEN
        s := cancel_job(s);
    ELSIF NOT turn_open(s) THEN
        -- No turn is open, but one may have failed before it could open. Its waiting events are cancelled.
        s.taken := ARRAY(
            SELECT inbox_id FROM events
            WHERE session_id = s.id AND s.failures > 0 AND state = 'open' AND shown_state(state, deliver_at) = 'pending'
        );
        IF cardinality(s.taken) = 0 THEN
            RETURN CASE WHEN discarded OR reached THEN 'done' ELSE 'no_turn' END;
        END IF;
    ELSIF cardinality(s.taken) = 0 THEN
        -- This is a compaction, so the messages that wait for it are cancelled too.
        s.taken := ARRAY(
            SELECT inbox_id FROM events
            WHERE session_id = s.id AND state = 'open' AND deliver_at IS NULL AND NOT s.paused
              AND inbox_id <= (  -- Earlier background events are included, to keep the inbox's order.
                  SELECT max(inbox_id) FROM events
                  WHERE session_id = s.id AND state = 'open' AND interactive AND deliver_at IS NULL
              )
        );
    END IF;
    s.cancel := true;
    s.retry_at := NULL;
    PERFORM store_flags(s);
    RETURN 'done';
END $$;
