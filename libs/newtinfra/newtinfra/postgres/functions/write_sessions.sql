-- Applies a batch of owners' writes.
-- A refused write returns no row. This function never waits for a session's lock: it marks the write `locked`,
-- and the caller sends it again.
CREATE FUNCTION write_sessions(writes session_write[], lease interval, suspect_deaths integer)
RETURNS TABLE (
    session bigint, lease_epoch bigint, since timestamptz, locked boolean,
    newest_event bigint, cancelled boolean, newest_frame bigint, repeat boolean, budgeted boolean, due boolean
)
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    w session_write;
    s sessions;
    ready boolean;
BEGIN
    FOREACH w IN ARRAY writes LOOP
        -- A child's report and its questions are stored with its ancestors. If one is locked, the write counts as locked too.
        ready := CASE WHEN ((w.release).commit).report IS NULL AND ((w.release).commit).announced IS NULL THEN true
                      ELSE try_lock_ancestors(w.session_id) END;
        -- This is the fence. The UPDATE holds the row's lock until we commit, so no runner can claim the
        -- session without seeing this write. It misses a row that changes during the statement, and the write
        -- then counts as locked.
        UPDATE sessions SET
            last_write = w.number,
            live_seq = live_seq + w.frames,
            due_at = CASE WHEN w.renew THEN clock_timestamp() + lease ELSE due_at END,
            turn = coalesce(w.opens, turn),
            prefix = coalesce(w.prefix, prefix),
            taken = CASE WHEN w.compacts AND NOT cancel THEN '{}' ELSE taken END,  -- A compaction takes no events.
            deaths = CASE WHEN w.entries IS NULL THEN deaths ELSE 0 END,
            lane = CASE WHEN w.entries IS NOT NULL AND lane = 2 THEN 0 ELSE lane END
        WHERE ctid = (SELECT ctid FROM sessions WHERE id = w.session_id FOR NO KEY UPDATE SKIP LOCKED)
          AND epoch = w.epoch AND last_write = w.number - 1 AND owner IS NOT NULL
          AND leased_at = w.leased_at AND ready
        RETURNING * INTO s;
        repeat := NOT FOUND;
        IF repeat THEN
            SELECT * INTO s FROM sessions
            WHERE id = w.session_id AND epoch = w.epoch AND leased_at = w.leased_at
              AND (last_write >= w.number OR (last_write = w.number - 1 AND owner IS NOT NULL));
            CONTINUE WHEN NOT FOUND;
        ELSE
            IF w.entries IS NOT NULL THEN
                INSERT INTO journal (session_id, epoch, write, entries) VALUES (s.id, s.epoch, w.number, w.entries);
            END IF;
            IF w.frames > 0 THEN
                INSERT INTO frames (session_id, last_seq, lines) VALUES (s.id, s.live_seq, w.lines);
            END IF;
            IF cardinality(w.charges) > 0 OR cardinality(w.settled) > 0 THEN
                PERFORM add_charges(s, w.charges, w.settled);
            END IF;
            IF w.releases THEN
                s := release_session(s, w.release, suspect_deaths);
            END IF;
        END IF;
        session := s.id;
        lease_epoch := w.epoch;
        since := w.leased_at;
        locked := repeat AND s.last_write < w.number;
        newest_event := s.last_event;
        cancelled := s.cancel;
        newest_frame := s.live_seq;
        budgeted := s.tenant IS NOT NULL AND has_budget(s);
        due := s.owner IS NULL AND coalesce(s.due_at <= clock_timestamp(), false);
        RETURN NEXT;
    END LOOP;
END $$;
