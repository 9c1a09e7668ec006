-- Drops a delivered webhook, and returns true if that may have made the session's next one due. It takes the
-- session's lock. Otherwise a commit could queue a webhook behind this one just as this one is deleted, and
-- nothing would ever make the new one due.
CREATE FUNCTION webhook_delivered(session bigint, turn_number integer) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM sessions WHERE id = session FOR NO KEY UPDATE;
    DELETE FROM webhooks WHERE session_id = session AND number = turn_number;
    IF FOUND THEN
        -- The next one goes in the lane for backlogs if still more wait behind it.
        UPDATE webhooks w
        SET due_at = now(), lane = EXISTS (SELECT FROM webhooks WHERE session_id = session AND number > w.number)::integer
        WHERE session_id = session AND number = (SELECT min(number) FROM webhooks WHERE session_id = session);
    END IF;
    RETURN FOUND;
END $$;
