-- The runner's side of the store: see newtcore.store, which these types mirror.
--
-- The entry points fix their plans: one made while the tables were empty would scan them once they are not.

CREATE TYPE arrival AS (inbox_id bigint, at timestamptz, body bytea);

CREATE TYPE new_timer AS (id text, deliver_at timestamptz, body bytea);

CREATE TYPE turn_commit AS (
    turn uuid, record bytea, memory bytea,
    block bytea, entries integer, checkpoint bytea, kept_blocks integer,
    consumed bigint[], dead bigint[], timers new_timer[], unscheduled text[], webhook bytea,
    input_tokens bigint, cached_tokens bigint, cache_write_tokens bigint, output_tokens bigint
);

CREATE TYPE lease_release AS (
    commit turn_commit, error text, failures integer, wait_seconds float8, seen_event bigint,
    died boolean, compaction text
);

CREATE TYPE session_write AS (
    session_id bigint, epoch bigint, number integer, renew boolean,
    opens uuid, prefix bytea, compacts boolean, entries bytea, lines bytea, frames integer, release lease_release
);

-- The next events for a turn, in order. The first is taken whatever its size.
CREATE FUNCTION next_events(
    session bigint, posted boolean, steers_only boolean, known bigint[], max_events integer, max_bytes integer
) RETURNS arrival[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT (inbox_id, coalesce(deliver_at, received_at), body)::arrival
        FROM (
            SELECT *, sum(octet_length(body)) OVER (ORDER BY deliver_at, inbox_id) AS bytes
            FROM events
            WHERE session_id = session AND state = 'open' AND inbox_id <> ALL (known)
              AND coalesce(deliver_at <= now(), posted) AND (steers OR NOT steers_only)
        ) ready
        WHERE bytes - octet_length(body) < max_bytes
        ORDER BY deliver_at, inbox_id
        LIMIT max_events
    );
END $$;

CREATE FUNCTION claim_sessions(
    runner text, lease interval, total integer, backgrounds integer, suspects integer,
    agents text[], running integer[], room integer[], probed text[], max_events integer, max_bytes integer
) RETURNS TABLE (
    session sessions, clock timestamptz, background boolean, blocks bytea[], checkpoint bytea,
    just_compacted boolean, journal bytea[], arrivals arrival[]
) LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    candidate record;
    s sessions;
BEGIN
    FOR candidate IN
        SELECT id, lane FROM (
            SELECT due.*, a.running, a.room,
                   row_number() OVER (PARTITION BY a.name ORDER BY due.lane, due.failures, due.place) AS rank
            FROM unnest(agents, running, room) a (name, running, room),
                 unnest(ARRAY[0, 1, 2]::smallint[], ARRAY[total, backgrounds, suspects]) l (lane, room),
                 LATERAL (
                     (SELECT id, lane, due_at, 0 AS failures, due_at - now() AS place FROM sessions
                      WHERE agent = a.name AND lane = l.lane AND due_at <= now()
                        AND l.room > 0 AND a.name <> ALL (probed)
                      ORDER BY due_at
                      LIMIT least(a.room, l.room + 16))  -- a few spare, for those that another runner is taking
                     UNION ALL
                     (SELECT id, lane, due_at, failures, now() - due_at FROM sessions
                      WHERE agent = a.name AND lane = l.lane AND due_at <= now()
                        AND l.room > 0 AND a.name = ANY (probed)
                      ORDER BY due_at DESC
                      LIMIT 64)
                 ) due
        ) ranked
        WHERE rank <= room
        ORDER BY lane = 1, running + rank, due_at
    LOOP
        EXIT WHEN total = 0;
        CONTINUE WHEN (candidate.lane = 1 AND backgrounds = 0) OR (candidate.lane = 2 AND suspects = 0);
        SELECT * INTO s FROM sessions WHERE id = candidate.id AND due_at <= now() FOR NO KEY UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        total := total - 1;
        backgrounds := backgrounds - (candidate.lane = 1)::integer;
        suspects := suspects - (candidate.lane = 2)::integer;

        -- From here on each statement sees all that the last owner wrote: its writes took this lock.
        journal := '{}';
        arrivals := '{}';
        IF s.turn IS NOT NULL THEN
            journal := ARRAY(SELECT entries FROM journal WHERE session_id = s.id ORDER BY epoch, write);
        ELSIF s.cancel THEN
            arrivals := ARRAY(
                SELECT (inbox_id, coalesce(deliver_at, received_at), body)::arrival FROM events
                WHERE session_id = s.id AND state = 'open' AND inbox_id = ANY (s.taken)
                ORDER BY deliver_at, inbox_id
            );
        ELSIF NOT s.paused THEN
            arrivals := next_events(
                s.id, (SELECT posted <= clock_timestamp() FROM inbox_due(s.id)), false, '{}', max_events, max_bytes
            );
        END IF;
        s.deaths := least(s.deaths + (s.owner IS NOT NULL)::integer, 100);
        UPDATE sessions SET
            owner = runner, epoch = epoch + 1, last_write = 0, due_at = clock_timestamp() + lease, retry_at = NULL,
            deaths = s.deaths,
            lane = CASE WHEN s.deaths > 0 THEN 2 ELSE lane END,  -- for the next claim, should this owner die too
            taken = CASE WHEN turn IS NULL THEN ARRAY(SELECT inbox_id FROM unnest(arrivals)) ELSE taken END
        WHERE id = s.id RETURNING * INTO s;

        blocks := ARRAY(SELECT body FROM history WHERE session_id = s.id AND block >= s.live_from ORDER BY block);
        SELECT h.checkpoint, h.block = s.blocks - 1 INTO checkpoint, just_compacted
        FROM history h WHERE session_id = s.id AND h.checkpoint IS NOT NULL ORDER BY block DESC LIMIT 1;
        session := s;
        clock := clock_timestamp();
        background := candidate.lane = 1;
        RETURN NEXT;
    END LOOP;
END $$;

-- No row means that the lease is lost.
CREATE FUNCTION read_waiting(
    session bigint, lease_epoch bigint, known bigint[], take boolean, max_events integer, max_bytes integer
) RETURNS TABLE (last_event bigint, cancel boolean, live_seq bigint, steers arrival[], interactive boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    s sessions;
BEGIN
    SELECT * INTO s FROM sessions WHERE id = session AND epoch = lease_epoch AND owner IS NOT NULL FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    steers := CASE WHEN take AND NOT s.paused THEN next_events(s.id, true, true, known, max_events, max_bytes) ELSE '{}' END;
    IF cardinality(steers) > 0 THEN
        UPDATE sessions SET taken = taken || ARRAY(SELECT inbox_id FROM unnest(steers)) WHERE id = s.id;
    END IF;
    RETURN QUERY SELECT s.last_event, s.cancel, s.live_seq, steers, inbox.interactive AND NOT s.paused
                 FROM inbox_due(s.id) inbox;
END $$;

CREATE FUNCTION commit_turn(s sessions, c turn_commit, why_dead text) RETURNS sessions LANGUAGE plpgsql AS $$
DECLARE
    timer new_timer;
BEGIN
    -- By exact id: events that the turn never saw may lie between those it took.
    UPDATE events SET state = 'consumed', consumed_at = now()
    WHERE session_id = s.id AND state = 'open' AND inbox_id = ANY (c.consumed);
    IF cardinality(c.dead) > 0 THEN
        UPDATE events SET state = 'dead', error = why_dead
        WHERE session_id = s.id AND state = 'open' AND inbox_id = ANY (c.dead);
    END IF;
    IF cardinality(c.unscheduled) > 0 THEN
        DELETE FROM events WHERE session_id = s.id AND state = 'open' AND id = ANY (c.unscheduled);
    END IF;
    FOREACH timer IN ARRAY c.timers LOOP
        s.last_event := nextval('inbox_ids');
        INSERT INTO events (session_id, id, inbox_id, steers, interactive, received_at, deliver_at, body)
        VALUES (s.id, timer.id, s.last_event, false, false, now(), timer.deliver_at, timer.body)
        ON CONFLICT DO NOTHING;
    END LOOP;

    IF c.block IS NOT NULL THEN
        IF c.checkpoint IS NOT NULL THEN
            s.live_from := s.blocks - c.kept_blocks;
        END IF;
        INSERT INTO history (session_id, block, turn, first_seq, entries, body, checkpoint, live_from)
        VALUES (s.id, s.blocks, c.turn, s.history_entries, c.entries, c.block, c.checkpoint,
                CASE WHEN c.checkpoint IS NOT NULL THEN s.live_from END);
        s.blocks := s.blocks + 1;
        s.history_entries := s.history_entries + c.entries;
    END IF;

    s.turns := s.turns + 1;
    INSERT INTO turns (session_id, number, record) VALUES (s.id, s.turns, c.record);
    IF c.webhook IS NOT NULL THEN
        INSERT INTO webhooks (session_id, number, agent, body, due_at)
        VALUES (s.id, s.turns, s.agent, c.webhook,
                CASE WHEN NOT EXISTS (SELECT FROM webhooks WHERE session_id = s.id) THEN now() END);
    END IF;
    DELETE FROM journal WHERE session_id = s.id;

    s.turn := NULL;
    s.prefix := NULL;
    -- A compaction, or a turn that gave way to one, leaves the cancel to the events that it held up.
    s.cancel := s.cancel AND cardinality(c.consumed || c.dead) = 0;
    IF cardinality(c.consumed) > 0 THEN  -- a compaction says nothing about the turn that failed before it
        s.last_error := NULL;
    END IF;
    s.memory := c.memory;
    s.settled_event := s.last_event;
    s.input_tokens := s.input_tokens + c.input_tokens;
    s.cached_tokens := s.cached_tokens + c.cached_tokens;
    s.cache_write_tokens := s.cache_write_tokens + c.cache_write_tokens;
    s.output_tokens := s.output_tokens + c.output_tokens;
    RETURN s;
END $$;

CREATE FUNCTION release_session(s sessions, r lease_release) RETURNS sessions LANGUAGE plpgsql AS $$
BEGIN
    IF (r.commit).turn IS NOT NULL THEN
        s := commit_turn(s, r.commit, r.error);
    END IF;
    IF s.turn IS NULL THEN
        s.cancel := s.cancel AND cardinality(s.taken) > 0;
        s.taken := CASE WHEN s.cancel THEN s.taken ELSE '{}' END;
    END IF;
    s.owner := NULL;
    s.deaths := CASE WHEN r.died THEN s.deaths + 1 ELSE 0 END;
    s.last_error := coalesce(r.error, s.last_error);
    IF r.wait_seconds > 0 AND (r.died OR NOT s.cancel) THEN
        IF NOT EXISTS (
            SELECT FROM events
            WHERE session_id = s.id AND state = 'open' AND inbox_id > r.seen_event AND interactive AND deliver_at IS NULL
        ) THEN
            s.retry_at := now() + make_interval(secs => r.wait_seconds);
        END IF;
    END IF;
    CASE r.compaction
        WHEN 'none' THEN
            s.compact_at := NULL;
            s.compaction_failures := 0;
        WHEN 'due' THEN
            s.compact_at := coalesce(s.compact_at, now());
        WHEN 'failed' THEN
            s.compact_at := now() + interval '10 minutes' * 2 ^ least(s.compaction_failures, 10);
            s.compaction_failures := s.compaction_failures + 1;
        ELSE
    END CASE;
    s := scheduled(s);
    UPDATE sessions SET
        owner = NULL, due_at = s.due_at, lane = s.lane, deaths = s.deaths,
        turn = s.turn, prefix = s.prefix, taken = s.taken, cancel = s.cancel,
        failures = r.failures, last_error = s.last_error, retry_at = s.retry_at,
        compact_at = s.compact_at, compaction_failures = s.compaction_failures,
        last_event = s.last_event, settled_event = s.settled_event,
        blocks = s.blocks, history_entries = s.history_entries, live_from = s.live_from, memory = s.memory,
        turns = s.turns, input_tokens = s.input_tokens, cached_tokens = s.cached_tokens,
        cache_write_tokens = s.cache_write_tokens, output_tokens = s.output_tokens
    WHERE id = s.id;
    RETURN s;
END $$;

-- The writes come in the order of their session ids. One that gets no row back is refused.
CREATE FUNCTION write_sessions(writes session_write[], lease interval)
RETURNS TABLE (session bigint, lease_epoch bigint, newest_event bigint, cancelled boolean, newest_frame bigint, repeat boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    w session_write;
    s sessions;
    wake boolean := false;
BEGIN
    FOREACH w IN ARRAY writes LOOP
        -- The fence. As an UPDATE it holds the row's lock until we commit, so no claim can read past us.
        UPDATE sessions SET
            last_write = w.number,
            live_seq = live_seq + w.frames,
            due_at = CASE WHEN w.renew THEN clock_timestamp() + lease ELSE due_at END,
            turn = coalesce(w.opens, turn),
            prefix = coalesce(w.prefix, prefix),
            taken = CASE WHEN w.compacts AND NOT cancel THEN '{}' ELSE taken END,  -- it has no use for them
            deaths = CASE WHEN w.entries IS NULL THEN deaths ELSE 0 END,
            lane = CASE WHEN w.entries IS NOT NULL AND lane = 2 THEN 0 ELSE lane END
        WHERE id = w.session_id AND epoch = w.epoch AND last_write = w.number - 1 AND owner IS NOT NULL
        RETURNING * INTO s;
        repeat := NOT FOUND;
        IF repeat THEN
            SELECT * INTO s FROM sessions WHERE id = w.session_id AND epoch = w.epoch AND last_write >= w.number;
            CONTINUE WHEN NOT FOUND;
        ELSE
            IF w.entries IS NOT NULL THEN
                INSERT INTO journal (session_id, epoch, write, entries) VALUES (s.id, s.epoch, w.number, w.entries);
            END IF;
            IF w.frames > 0 THEN
                INSERT INTO frames (session_id, last_seq, lines) VALUES (s.id, s.live_seq, w.lines);
            END IF;
            IF (w.release).compaction IS NOT NULL THEN
                s := release_session(s, w.release);
                wake := wake OR s.due_at <= clock_timestamp();
            END IF;
        END IF;
        session := s.id;
        lease_epoch := s.epoch;
        newest_event := s.last_event;
        cancelled := s.cancel;
        newest_frame := s.live_seq;
        RETURN NEXT;
    END LOOP;
    IF wake THEN
        PERFORM wake_runners('{}');
    END IF;
END $$;
