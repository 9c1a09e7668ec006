-- Makes a session's failed turn and failed compaction due now, if they are waiting for a retry. `ended` says
-- how many of the two were waiting.
CREATE FUNCTION end_waits(of_agent text, with_key text, OUT outcome text, OUT ended integer) LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    outcome := CASE WHEN s.id IS NULL THEN 'no_session' ELSE 'done' END;
    ended := 0;
    IF s.retry_at > now() THEN
        s.retry_at := NULL;
        ended := ended + 1;
    END IF;
    IF s.compact_at > now() THEN
        s.compact_at := now();
        UPDATE sessions SET compact_at = s.compact_at WHERE id = s.id;
        ended := ended + 1;
    END IF;
    IF ended > 0 THEN
        PERFORM store_flags(s);
    END IF;
END $$;
