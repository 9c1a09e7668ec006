-- Returns the agent that pays for the session. For a child, that is the agent of its oldest ancestor.
CREATE FUNCTION paying_agent(s sessions) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    payer    text := s.agent;
    ancestor bigint := s.parent_id;
BEGIN
    WHILE ancestor IS NOT NULL LOOP
        SELECT agent, parent_id INTO payer, ancestor FROM sessions WHERE id = ancestor;
    END LOOP;
    RETURN coalesce(payer, s.agent);
END $$;
