CREATE FUNCTION withdraw_event(of_agent text, with_key text, event text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
    e record;
BEGIN
    IF s.id IS NULL THEN
        RETURN 'no_session';
    END IF;
    SELECT state, inbox_id, deliver_at INTO e FROM events WHERE session_id = s.id AND id = event;
    IF NOT FOUND THEN
        RETURN 'no_event';
    ELSIF e.state = 'consumed' OR (e.state = 'open' AND e.inbox_id = ANY (s.taken)) THEN
        RETURN 'taken';
    END IF;
    DELETE FROM events WHERE session_id = s.id AND id = event;
    IF s.owner IS NULL AND s.turn IS NULL AND shown_state(e.state, e.deliver_at) <> 'scheduled'
        AND NOT EXISTS (SELECT FROM events WHERE session_id = s.id AND state = 'dead')
        AND NOT EXISTS (
            SELECT FROM events WHERE session_id = s.id AND state = 'open' AND shown_state(state, deliver_at) = 'pending'
        )
    THEN  -- No failed or waiting event is left, so the session's error is cleared.
        s.last_error := NULL;
        s.retry_at := NULL;
        s.failures := 0;
    END IF;
    PERFORM store_flags(s);
    RETURN 'done';
END $$;
