-- Locks the session's ancestors, or returns false if another transaction holds one of their locks. Other
-- functions lock a parent before its child. A batch of writes may already hold the child's lock, so waiting
-- for the parent's could deadlock.
CREATE FUNCTION try_lock_ancestors(session bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    ancestor bigint := (SELECT parent_id FROM sessions WHERE id = session);
BEGIN
    WHILE ancestor IS NOT NULL LOOP
        SELECT parent_id INTO ancestor FROM sessions WHERE id = ancestor FOR NO KEY UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;
