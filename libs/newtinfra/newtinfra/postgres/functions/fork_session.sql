-- Copies a session's history into a new one. The source is locked only against deletion, so its turns go on meanwhile.
CREATE FUNCTION fork_session(
    of_agent text, with_key text, to_agent text, to_key text, through uuid,
    as_rehearsal boolean, empty boolean, with_model text, OUT outcome text, OUT copied bigint
) LANGUAGE plpgsql AS $$
DECLARE
    source bigint := (SELECT id FROM sessions WHERE agent = of_agent AND key = with_key);
    cut    integer := (SELECT max(block) FROM history WHERE session_id = source AND turn = through);
    target bigint;
BEGIN
    IF source IS NULL OR (through IS NOT NULL AND cut IS NULL) THEN
        outcome := CASE WHEN source IS NULL THEN 'no_session' ELSE 'unknown_turn' END;
        RETURN;
    END IF;
    target := (create_sessions(ARRAY[to_agent], ARRAY[to_key]))[1];
    IF target IS NULL THEN
        outcome := 'exists';
        RETURN;
    END IF;
    PERFORM FROM sessions WHERE id = source FOR KEY SHARE;
    -- One statement copies the rows, sets the counters and checks that the source still exists, so that all
    -- three see the same snapshot.
    WITH copy AS (
        INSERT INTO history (session_id, block, turn, first_seq, entries, body, checkpoint, live_from)
        SELECT target, block, turn, first_seq, entries, body, checkpoint, live_from
        FROM history WHERE session_id = source AND NOT empty AND (cut IS NULL OR block <= cut)
        RETURNING block, entries, live_from
    )
    UPDATE sessions
    SET lineage = (SELECT lineage || id FROM sessions WHERE id = source),
        tenant = (SELECT tenant FROM sessions WHERE id = source),
        (rehearsal, original_id, reads_as, model) = (
            SELECT rehearsal OR as_rehearsal,
                   CASE WHEN rehearsal THEN original_id WHEN as_rehearsal THEN id END,
                   CASE WHEN rehearsal OR as_rehearsal THEN coalesce(reads_as, key) END,
                   coalesce(with_model, model)
            FROM sessions WHERE id = source
        ),
        blocks = (SELECT coalesce(max(block) + 1, 0) FROM copy),
        history_entries = (SELECT coalesce(sum(entries), 0) FROM copy),
        live_from = coalesce((SELECT c.live_from FROM copy c WHERE c.live_from IS NOT NULL ORDER BY block DESC LIMIT 1), 0)
    WHERE id = target AND EXISTS (SELECT FROM sessions WHERE id = source)
    RETURNING 'done', history_entries INTO outcome, copied;
    IF NOT FOUND THEN
        DELETE FROM sessions WHERE id = target;
        outcome := 'no_session';
    ELSIF NOT copy_files(source, target) THEN
        PERFORM erase_session(s) FROM sessions s WHERE s.id = target;
        outcome := 'no_session';
    ELSE
        -- Copying the search index is much quicker than building it, which the fork's first search would wait for.
        INSERT INTO history_terms (session_id, view, bucket, until_seq, terms)
        SELECT target, view, bucket, until_seq, terms FROM history_terms WHERE session_id = source AND until_seq <= copied;
    END IF;
END $$;
