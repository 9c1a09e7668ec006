-- Returns the next events for a turn, in order. The first is taken whatever its size. An event that needs a turn of its
-- own is taken only as the first, and then alone. A rehearsal's timers are never taken.
CREATE FUNCTION next_events(
    session bigint, posted boolean, steers_only boolean, known bigint[], max_events integer, max_bytes integer
) RETURNS arrival[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT (inbox_id, coalesce(deliver_at, received_at), body)::arrival
        FROM (
            SELECT *, sum(octet_length(body)) OVER queue AS bytes, row_number() OVER queue AS place,
                   bool_or(alone) OVER queue AS closed
            FROM events
            WHERE session_id = session AND state = 'open' AND inbox_id <> ALL (known)
              AND coalesce(deliver_at <= now(), posted) AND (steers OR NOT steers_only)
              AND (deliver_at IS NULL OR NOT (SELECT rehearsal FROM sessions WHERE id = session))
            WINDOW queue AS (ORDER BY deliver_at, inbox_id)
        ) ready
        WHERE bytes - octet_length(body) < max_bytes AND (place = 1 OR NOT closed)
        ORDER BY deliver_at, inbox_id
        LIMIT max_events
    );
END $$;
