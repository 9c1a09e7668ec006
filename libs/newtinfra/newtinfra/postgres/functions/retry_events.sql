-- Queues a dead event again, or all of the session's if `event` is NULL. Each keeps its inbox id, so an old message can
-- never pass for the answer to a question that was asked after it.
CREATE FUNCTION retry_events(of_agent text, with_key text, event text, OUT outcome text, OUT retried integer)
LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
    discarded boolean;
BEGIN
    -- A dead answer is deleted and not retried. Its question opened again when the answer failed, so nobody
    -- expects the answered call to run any more.
    DELETE FROM events
    WHERE session_id = s.id AND state = 'dead' AND (event IS NULL OR id = event) AND starts_with(id, 'newt/answer/');
    discarded := FOUND;
    UPDATE events SET state = 'open', error = NULL
    WHERE session_id = s.id AND state = 'dead' AND (event IS NULL OR id = event);
    GET DIAGNOSTICS retried = ROW_COUNT;
    outcome := CASE
        WHEN s.id IS NULL THEN 'no_session'
        WHEN retried > 0 OR discarded THEN 'done'
        WHEN EXISTS (SELECT FROM events WHERE session_id = s.id AND id = event) THEN 'not_dead'
        ELSE 'no_event'
    END;
    IF retried > 0 THEN
        s.retry_at := NULL;
        -- A new `last_event` makes the owner read the inbox after its next write.
        IF s.owner IS NOT NULL THEN
            s.last_event := nextval('inbox_ids');
        END IF;
        PERFORM store_flags(s);
    END IF;
END $$;
