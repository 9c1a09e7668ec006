CREATE FUNCTION pause_session(of_agent text, with_key text, pause boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    IF s.id IS NULL THEN
        RETURN 'no_session';
    END IF;
    -- A new `last_event` makes the owner read the inbox after its next write, and so find the held events.
    IF s.paused AND NOT pause AND s.owner IS NOT NULL THEN
        s.last_event := nextval('inbox_ids');
    END IF;
    s.paused := pause;
    PERFORM store_flags(s);
    RETURN 'done';
END $$;
