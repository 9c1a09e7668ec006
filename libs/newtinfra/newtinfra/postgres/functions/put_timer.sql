-- Applies an application's change to a timer, and returns the timer's next occurrence, if there is one.
CREATE FUNCTION put_timer(
    of_agent text, with_key text, t timer_change, room integer, OUT outcome text, OUT occurrence bytea
) LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    IF s.id IS NULL THEN
        outcome := 'no_session';
    ELSIF t.id IS NOT NULL AND (
        SELECT count(*) >= room AND bool_and(timer IS DISTINCT FROM t.name) FROM events
        WHERE session_id = s.id AND state = 'open' AND (deliver_at > now() OR timer <> '')
    ) THEN
        outcome := 'full';
    ELSIF change_timer(s, t) THEN
        outcome := 'done';
        PERFORM store_flags(s);
    ELSE
        outcome := CASE WHEN t.id IS NULL THEN 'no_timer' ELSE 'done' END;
    END IF;
    SELECT body INTO occurrence FROM events
    WHERE session_id = s.id AND state = 'open' AND timer = t.name AND timer <> '';
END $$;
