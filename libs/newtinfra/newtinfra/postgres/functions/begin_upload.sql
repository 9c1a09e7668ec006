-- Makes the row that a file's chunks belong to. `begun` is NULL if there is no such session, or if it has
-- `most_unused` unused files from this source. The limit is for each source, so that a browser cannot use up
-- the app's share.
CREATE FUNCTION begin_upload(
    session bigint, named text, typed text, sent_by text, most_unused integer,
    OUT begun bigint, OUT is_full boolean
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM sessions WHERE id = session FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    is_full := most_unused <= (SELECT count(*) FROM files WHERE session_id = session AND source = sent_by AND NOT used);
    IF is_full IS NOT TRUE THEN
        INSERT INTO files (session_id, name, media_type, source) VALUES (session, named, typed, sent_by)
        RETURNING upload INTO begun;
    END IF;
END $$;
