-- Updates `approvals` to hold the questions that a turn leaves open, and deletes the expiry events of the
-- closed ones. The caller holds the session's lock.
CREATE FUNCTION store_approvals(s sessions, still_open text[], asked new_approval[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH closed AS (DELETE FROM approvals WHERE session_id = s.id AND id <> ALL (still_open) RETURNING id)
    DELETE FROM events WHERE session_id = s.id AND state = 'open' AND id IN (SELECT 'newt/expiry/' || id FROM closed);
    INSERT INTO approvals (session_id, id, agent, approver, expires_at)
    SELECT s.id, id, s.agent, approver, expires_at FROM unnest(asked) ON CONFLICT DO NOTHING;
END $$;
