-- Returns the session's row with `due_at` and `lane` worked out from its other columns and its inbox. Whoever
-- changes the row or the inbox must store these two columns. They stay as they are while the session has an
-- owner. A suspect stays in lane 2 until a runner's write takes it out.
CREATE FUNCTION scheduled(s sessions) RETURNS sessions LANGUAGE plpgsql AS $$
DECLARE
    inbox record;
BEGIN
    IF s.owner IS NOT NULL THEN
        RETURN s;
    END IF;
    SELECT * INTO inbox FROM inbox_due(s.id);
    IF s.rehearsal THEN
        inbox.timer := NULL;
    END IF;
    s.due_at := CASE
        WHEN s.turn IS NOT NULL OR s.cancel THEN now()
        WHEN s.paused THEN NULL
        -- No compaction starts while a person's messages are being collected.
        WHEN inbox.interactive THEN least(inbox.posted, inbox.timer)
        ELSE least(inbox.posted, inbox.timer, s.compact_at)
    END;
    IF s.due_at < s.retry_at THEN
        s.due_at := s.retry_at;
    END IF;
    s.lane := CASE WHEN s.lane = 2 THEN 2 WHEN inbox.interactive THEN 0 ELSE 1 END;
    RETURN s;
END $$;
