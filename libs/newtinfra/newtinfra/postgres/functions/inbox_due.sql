-- Returns when the inbox next has an event for a turn. Events with a `hold` are collected into one turn: they
-- are due once no more have come for that long, and at the latest `longest_hold` after the first.
CREATE FUNCTION inbox_due(session bigint)
RETURNS TABLE (posted timestamptz, timer timestamptz, interactive boolean) LANGUAGE sql STABLE AS $$
    SELECT least(min(received_at) FILTER (WHERE hold IS NULL AND deliver_at IS NULL),
                 max(received_at + hold),
                 min(received_at + longest_hold)),
           min(deliver_at),
           coalesce(bool_or(interactive AND deliver_at IS NULL), false)
    FROM events WHERE session_id = session AND state = 'open'
$$;
