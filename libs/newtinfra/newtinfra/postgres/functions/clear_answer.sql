-- Lets an open question be answered again, by deleting an earlier answer whose turn ended without acting on
-- it. All answers to a question have the same event id, so the new one would otherwise count as a duplicate.
CREATE FUNCTION clear_answer(of_agent text, with_key text, question text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    DELETE FROM events
    WHERE session_id = s.id AND id = 'newt/answer/' || question AND state <> 'open'
      AND EXISTS (SELECT FROM approvals WHERE session_id = s.id AND id = question);
    RETURN 'done';
END $$;
