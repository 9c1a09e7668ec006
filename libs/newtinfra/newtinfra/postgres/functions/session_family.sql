-- Returns the ids of a session and of all its descendants.
CREATE FUNCTION session_family(session bigint) RETURNS SETOF bigint LANGUAGE sql STABLE ROWS 3 AS $$
    WITH RECURSIVE members (id) AS (
        SELECT session UNION ALL SELECT c.id FROM members m JOIN sessions c ON c.parent_id = m.id
    )
    SELECT id FROM members
$$;
