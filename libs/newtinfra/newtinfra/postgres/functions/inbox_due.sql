-- Returns when the inbox next has an event for a turn. Collected events wait for a pause of `hold`, or 5 holds at most.
CREATE FUNCTION inbox_due(session bigint)
RETURNS TABLE (posted timestamptz, timer timestamptz, interactive boolean) LANGUAGE sql STABLE AS $$
    SELECT least(min(received_at) FILTER (WHERE hold IS NULL AND deliver_at IS NULL),
                 max(received_at + hold),
                 min(received_at + 5 * hold)),
           min(deliver_at),
           coalesce(bool_or(interactive AND deliver_at IS NULL), false)
    FROM events WHERE session_id = session AND state = 'open'
$$;
