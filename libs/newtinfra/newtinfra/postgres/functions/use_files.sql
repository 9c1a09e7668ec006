-- Returns the files in `ids` that exist. If all of them exist, they are marked as used, and so are never
-- pruned.
CREATE FUNCTION use_files(session bigint, ids text[], uploads_only boolean)
RETURNS TABLE (id text, name text, media_type text, bytes bigint) LANGUAGE plpgsql AS $$
DECLARE
    present bigint[];
BEGIN
    PERFORM FROM sessions s WHERE s.id = session FOR NO KEY UPDATE;
    present := ARRAY(
        SELECT f.upload FROM files f
        WHERE f.session_id = session AND f.id = ANY (ids) AND NOT (uploads_only AND f.source = 'tool')
        FOR NO KEY UPDATE  -- Pruning skips locked rows.
    );
    UPDATE files f SET used = true WHERE f.upload = ANY (present) AND cardinality(present) = cardinality(ids);
    RETURN QUERY SELECT f.id, f.name, f.media_type, f.bytes FROM files f WHERE f.upload = ANY (present);
END $$;
