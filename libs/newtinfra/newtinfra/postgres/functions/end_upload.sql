-- Gives a finished upload its id, or drops it if the session has the same bytes already.
-- Returns no row if the session was deleted meanwhile.
CREATE FUNCTION end_upload(session bigint, begun bigint, file text, size bigint)
RETURNS TABLE (id text, name text, media_type text, bytes bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM sessions s WHERE s.id = session FOR NO KEY UPDATE;
    -- If there is an earlier copy, its time until pruning starts again. It takes the new name and type only
    -- if it is still unused.
    UPDATE files f
    SET stored_at = now(),
        name = CASE WHEN f.used THEN f.name ELSE n.name END,
        media_type = CASE WHEN f.used THEN f.media_type ELSE n.media_type END,
        source = CASE WHEN f.source = 'tool' THEN n.source ELSE f.source END
    FROM files n WHERE n.upload = begun AND f.session_id = session AND f.id = file;
    IF FOUND THEN
        DELETE FROM files f WHERE f.upload = begun AND f.id IS NULL;
    ELSE
        UPDATE files f SET id = file, bytes = size, stored_at = now() WHERE f.upload = begun;
    END IF;
    RETURN QUERY SELECT f.id, f.name, f.media_type, f.bytes FROM files f WHERE f.session_id = session AND f.id = file;
END $$;
