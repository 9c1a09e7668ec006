-- Returns whether the session's tenant has a budget of its own. Only runners know the agents' defaults.
CREATE FUNCTION has_budget(s sessions) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF s.tenant IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (
        SELECT FROM tenants WHERE agent = paying_agent(s) AND name = s.tenant
                              AND num_nonnulls(budget, session_budget) > 0
    );
END $$;
