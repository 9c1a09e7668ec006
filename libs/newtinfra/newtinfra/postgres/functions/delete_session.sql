CREATE FUNCTION delete_session(of_agent text, with_key text, force boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    parent sessions;
    s      sessions;
    family bigint[];
BEGIN
    SELECT * INTO parent FROM sessions
    WHERE id = (SELECT parent_id FROM sessions WHERE agent = of_agent AND key = with_key) FOR NO KEY UPDATE;
    s := lock_session(of_agent, with_key);
    IF s.id IS NULL THEN
        RETURN 'no_session';
    ELSIF lease_held(s) AND NOT force THEN
        RETURN 'leased';
    END IF;
    IF s.parent_id IS NOT NULL THEN  -- What a child has spent still counts against its parent's session budget.
        family := ARRAY(SELECT session_family(s.id));
        UPDATE charges SET session_id = s.parent_id, leased_at = NULL, reservation = NULL WHERE session_id = ANY (family);
        INSERT INTO session_spending AS own
        SELECT s.parent_id, day, sum(tokens), sum(usd) FROM session_spending WHERE session_id = ANY (family) GROUP BY day
        ON CONFLICT (session_id, day) DO UPDATE SET tokens = own.tokens + excluded.tokens, usd = own.usd + excluded.usd;
    END IF;
    PERFORM erase_session(s);
    IF s.working AND s.parent_id = parent.id THEN  -- The parent is told, or it would wait for ever.
        PERFORM store_flags(add_signal(
            parent, 'newt/child/' || s.key, format('The job %s was erased before it had a result.', s.key)
        ));
    END IF;
    RETURN 'done';
END $$;
