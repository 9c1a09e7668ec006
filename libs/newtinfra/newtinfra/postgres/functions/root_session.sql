-- Returns the id of a child's oldest ancestor, or the session's own id if it is not a child.
CREATE FUNCTION root_session(s sessions) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    WHILE s.parent_id IS NOT NULL LOOP
        SELECT * INTO s FROM sessions WHERE id = s.parent_id;
    END LOOP;
    RETURN s.id;
END $$;
