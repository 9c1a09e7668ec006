-- Locks the session's row and returns it. Its id is NULL if there is no such session.
CREATE FUNCTION lock_session(of_agent text, with_key text) RETURNS sessions LANGUAGE sql AS $$
    SELECT * FROM sessions WHERE agent = of_agent AND key = with_key FOR NO KEY UPDATE
$$;
