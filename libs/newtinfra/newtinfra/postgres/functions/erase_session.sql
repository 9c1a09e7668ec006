-- Removes a session, its descendants and all their rows. The caller holds the session's lock.
CREATE FUNCTION erase_session(s sessions) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    child sessions;
BEGIN
    FOR child IN SELECT * FROM sessions WHERE parent_id = s.id ORDER BY id FOR NO KEY UPDATE LOOP
        PERFORM erase_session(child);
    END LOOP;
    IF s.owner IS NOT NULL THEN
        PERFORM wake_runners(ARRAY[s.id]);
    END IF;
    DELETE FROM events WHERE session_id = s.id;
    DELETE FROM approvals WHERE session_id = s.id;
    DELETE FROM history WHERE session_id = s.id;
    DELETE FROM journal WHERE session_id = s.id;
    DELETE FROM frames WHERE session_id = s.id;
    DELETE FROM session_spending WHERE session_id = s.id;
    DELETE FROM turns WHERE session_id = s.id;
    DELETE FROM webhooks WHERE session_id = s.id;
    DELETE FROM files WHERE session_id = s.id;
    DELETE FROM sessions WHERE id = s.id;
    -- This must follow the deletion of the session's row, which waits for any search that is storing terms,
    -- and keeps later searches from storing more.
    DELETE FROM history_terms WHERE session_id = s.id;
    INSERT INTO tombstones (name, live_seq) VALUES (tombstone_name(s.agent, s.key), s.live_seq)
    ON CONFLICT (name) DO UPDATE SET live_seq = excluded.live_seq, deleted_at = now();
END $$;
