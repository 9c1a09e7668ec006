-- Adds a message to history without a turn. It also stores a consumed event, by which a repeat is recognised.
CREATE FUNCTION record_message(
    of_agent text, with_key text, event text, receipt bytea, written bytea, OUT outcome text, OUT earlier bytea
) LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    SELECT body INTO earlier FROM events WHERE session_id = s.id AND id = event;
    IF s.id IS NULL THEN
        outcome := 'no_session';
    ELSIF earlier IS NOT NULL THEN
        outcome := 'done';
    ELSIF append_outside_turn(s, 1, written) THEN
        INSERT INTO events (session_id, id, inbox_id, state, steers, interactive, received_at, consumed_at, body)
        VALUES (s.id, event, nextval('inbox_ids'), 'consumed', false, false, now(), now(), receipt);
        outcome := 'done';
    ELSE
        outcome := 'turn_open';
    END IF;
END $$;
