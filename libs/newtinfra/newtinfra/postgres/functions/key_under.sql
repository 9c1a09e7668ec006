-- Among this session and its ancestors, finds the oldest that belongs to the agent. Returns its key, or NULL
-- if there is none.
CREATE FUNCTION key_under(s sessions, of_agent text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (SELECT key_under(parent, of_agent) FROM sessions parent WHERE parent.id = s.parent_id),
        CASE WHEN s.agent = of_agent THEN s.key END
    );
END $$;
