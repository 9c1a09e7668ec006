-- Returns whether nothing has happened in the session for `age`, and nothing is still to happen in it.
CREATE FUNCTION is_idle(s sessions, age interval) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT s.active_at < now() - age AND NOT s.paused AND NOT s.working AND s.owner IS NULL AND s.turn IS NULL
       AND NOT EXISTS (SELECT FROM events WHERE session_id = s.id AND state = 'open'
                       AND (deliver_at IS NULL OR NOT s.rehearsal))
       AND NOT EXISTS (SELECT FROM events WHERE session_id = s.id AND state = 'dead')
       AND NOT EXISTS (SELECT FROM approvals WHERE session_id = s.id)
       AND NOT EXISTS (SELECT FROM webhooks WHERE session_id = s.id)
$$;
