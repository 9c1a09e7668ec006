-- Erases a session and every session that holds a copy of its history, or else none of them.
CREATE FUNCTION delete_with_forks(of_agent text, with_key text, force boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    erased  bigint[] := ARRAY(SELECT session_family(id) FROM sessions WHERE agent = of_agent AND key = with_key);
    outcome text;
    fork    sessions;
BEGIN
    outcome := delete_session(of_agent, with_key, force);
    -- Deleting a session waits until any fork that is being made of it has committed. So we search again
    -- after each deletion, and find that fork too.
    WHILE outcome = 'done' LOOP
        SELECT * INTO fork FROM sessions
        WHERE id = ANY (ARRAY(SELECT id FROM sessions WHERE lineage && erased)) ORDER BY id LIMIT 1 FOR NO KEY UPDATE;
        EXIT WHEN NOT FOUND;
        erased := erased || ARRAY(SELECT session_family(fork.id));
        IF delete_session(fork.agent, fork.key, force) = 'leased' THEN
            RAISE SQLSTATE 'NT001';  -- This undoes all that was erased.
        END IF;
    END LOOP;
    RETURN outcome;
EXCEPTION WHEN SQLSTATE 'NT001' THEN
    RETURN 'leased';
END $$;
