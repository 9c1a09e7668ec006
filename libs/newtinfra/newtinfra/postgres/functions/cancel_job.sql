-- Returns a locked child's row with its cancel set, for the caller to store. Only a turn can report to the
-- parent, and a turn needs an event. So a child that has none, as when it waits for an answer, gets a signal
-- whose turn is then cancelled.
CREATE FUNCTION cancel_job(s sessions) RETURNS sessions LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(s.taken) = 0 THEN
        s.taken := ARRAY(
            SELECT inbox_id FROM events
            WHERE session_id = s.id AND state = 'open' AND shown_state(state, deliver_at) = 'pending'
        );
    END IF;
    IF cardinality(s.taken) = 0 THEN
        s := add_signal(s, 'newt/child/cancel/' || nextval('inbox_ids'), 'The job was cancelled.');
        s.taken := ARRAY[s.last_event];
    END IF;
    s.cancel := true;
    s.retry_at := NULL;
    RETURN s;
END $$;
