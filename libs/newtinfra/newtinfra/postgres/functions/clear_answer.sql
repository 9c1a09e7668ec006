-- Lets an open question be answered again. It forgets an earlier answer that a turn ended without acting on, which
-- would make the next one a duplicate.
CREATE FUNCTION clear_answer(of_agent text, with_key text, question text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    DELETE FROM events
    WHERE session_id = s.id AND id = 'newt/answer/' || question AND state <> 'open'
      AND EXISTS (SELECT FROM approvals WHERE session_id = s.id AND id = question);
    RETURN 'done';
END $$;
