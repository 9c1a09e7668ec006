-- Creates a rehearsal unless the key is in use. The row is created and marked as a rehearsal in one
-- transaction, so it never runs as a real session. The outcome is 'created', 'done' if the rehearsal exists
-- already, or 'live' if a real session has the key.
CREATE FUNCTION create_rehearsal(of_agent text, with_key text, OUT outcome text, OUT session bigint)
LANGUAGE plpgsql AS $$
BEGIN
    session := (create_sessions(ARRAY[of_agent], ARRAY[with_key]))[1];
    UPDATE sessions SET rehearsal = true WHERE id = session RETURNING 'created' INTO outcome;
    IF NOT FOUND THEN
        SELECT CASE WHEN rehearsal THEN 'done' ELSE 'live' END, id INTO outcome, session
        FROM sessions WHERE agent = of_agent AND key = with_key;
    END IF;
    outcome := coalesce(outcome, 'no_session');
END $$;
