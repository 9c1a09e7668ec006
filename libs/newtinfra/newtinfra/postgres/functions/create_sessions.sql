-- Creates the sessions that do not exist, and returns their ids. An insert waits for a concurrent insert of
-- the same key, as for a lock. To avoid deadlocks, the keys are inserted in order, and callers should call
-- this before they take any lock.
CREATE FUNCTION create_sessions(agents text[], keys text[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    new_ids bigint[];
BEGIN
    WITH created AS (
        INSERT INTO sessions (agent, key)
        SELECT DISTINCT w.agent, w.key COLLATE "C" FROM unnest(agents, keys) w (agent, key)
        WHERE (SELECT s.id FROM sessions s WHERE s.agent = w.agent AND s.key = w.key) IS NULL
        ORDER BY 1, 2
        ON CONFLICT DO NOTHING
        RETURNING id
    )
    SELECT coalesce(array_agg(id), '{}') INTO new_ids FROM created;
    -- A session continues the frame numbers of a deleted one with the same key. This is a separate statement,
    -- so that it sees the tombstone of a delete that the insert had to wait for.
    UPDATE sessions s
    SET live_seq = coalesce((SELECT t.live_seq FROM tombstones t WHERE t.name = tombstone_name(s.agent, s.key)), 0)
    WHERE s.id = ANY (new_ids);
    RETURN new_ids;
END $$;
