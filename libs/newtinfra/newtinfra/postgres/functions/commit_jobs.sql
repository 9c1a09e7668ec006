-- Creates a commit's child sessions, reports to its parent, and returns the session's row for the caller to store. The
-- caller holds the session's lock, and also its ancestors' if the commit has something for them. `cancelled` says that
-- a cancel came before the commit, whether or not the turn saw it.
CREATE FUNCTION commit_jobs(s sessions, c turn_commit, cancelled boolean) RETURNS sessions LANGUAGE plpgsql AS $$
DECLARE
    job      new_child;
    child_id bigint;
    other    sessions;
    line     bytea;
BEGIN
    FOREACH job IN ARRAY c.children LOOP
        child_id := (create_sessions(ARRAY[job.agent], ARRAY[job.key]))[1];
        IF child_id IS NULL THEN
            s := add_signal(s, 'newt/child/' || job.key, format('The job %s failed: a session has its name.', job.key));
            CONTINUE;
        END IF;
        UPDATE sessions
        SET parent_id = s.id, working = true, tenant = s.tenant, rehearsal = s.rehearsal,
            memory = job.memory, last_event = nextval('inbox_ids')
        WHERE id = child_id RETURNING * INTO other;
        INSERT INTO events (session_id, id, inbox_id, steers, interactive, alone, received_at, body)
        VALUES (child_id, job.event, other.last_event, false, false, true, now(), job.body);
        PERFORM store_flags(CASE WHEN cancelled THEN cancel_job(other) ELSE other END);
    END LOOP;

    FOREACH line IN ARRAY coalesce(c.announced, '{}') LOOP
        other := s;
        WHILE other.parent_id IS NOT NULL LOOP
            UPDATE sessions SET live_seq = live_seq + 1 WHERE id = other.parent_id RETURNING * INTO other;
            INSERT INTO frames (session_id, last_seq, lines) VALUES (other.id, other.live_seq, line);
        END LOOP;
    END LOOP;

    IF c.report IS NOT NULL THEN
        SELECT * INTO other FROM sessions WHERE id = s.parent_id;
        PERFORM store_flags(add_signal(other, format('newt/child/%s/%s', s.key, c.turn), c.report));
        UPDATE sessions SET working = false WHERE id = s.id AND working;
    ELSIF cancelled AND s.working THEN  -- The turn ended on a question just before it would have seen the cancel.
        s.taken := '{}';
        s := cancel_job(s);
    END IF;
    RETURN s;
END $$;
