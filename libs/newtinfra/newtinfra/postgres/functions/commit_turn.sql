-- Stores the end of a turn, and returns the session's row for the caller to store. The caller holds its lock.
CREATE FUNCTION commit_turn(s sessions, c turn_commit, why_dead text) RETURNS sessions LANGUAGE plpgsql AS $$
DECLARE
    added new_timer;
BEGIN
    -- Events are matched by id and not by range, since some that the turn never saw may lie between them.
    UPDATE events SET state = 'consumed', consumed_at = now()
    WHERE session_id = s.id AND state = 'open' AND inbox_id = ANY (c.consumed);
    IF cardinality(c.dead) > 0 THEN
        UPDATE events SET state = 'dead', error = why_dead, timer = NULL
        WHERE session_id = s.id AND state = 'open' AND inbox_id = ANY (c.dead);
    END IF;
    IF cardinality(c.unscheduled) > 0 THEN
        DELETE FROM events WHERE session_id = s.id AND state = 'open' AND (id = ANY (c.unscheduled) OR timer = ANY (c.unscheduled));
    END IF;
    FOREACH added IN ARRAY c.timers LOOP
        s.last_event := nextval('inbox_ids');
        INSERT INTO events (session_id, id, inbox_id, steers, interactive, received_at, deliver_at, body, timer)
        VALUES (s.id, added.id, s.last_event, false, false, now(), added.deliver_at, added.body, added.name)
        ON CONFLICT DO NOTHING;
    END LOOP;
    IF c.questions IS NOT NULL THEN
        PERFORM store_approvals(s, c.questions, c.asked);
    END IF;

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
    IF c.webhook IS NOT NULL AND NOT s.rehearsal THEN
        INSERT INTO webhooks (session_id, number, agent, body, due_at)
        VALUES (s.id, s.turns, s.agent, c.webhook,
                CASE WHEN NOT EXISTS (SELECT FROM webhooks WHERE session_id = s.id) THEN now() END);
    END IF;
    DELETE FROM journal WHERE session_id = s.id;

    s.turn := NULL;
    s.prefix := NULL;
    -- If the turn left no event consumed or dead, as in a compaction, a cancel stays set and applies to the
    -- events that waited.
    s.cancel := s.cancel AND cardinality(c.consumed || c.dead) = 0;
    -- A compaction consumes nothing, and so keeps an earlier turn's error.
    IF cardinality(c.consumed) > 0 THEN
        s.last_error := NULL;
    END IF;
    s.memory := c.memory;  -- This is the encoded `SessionState`.
    s.settled_event := s.last_event;
    s.input_tokens := s.input_tokens + c.input_tokens;
    s.cached_tokens := s.cached_tokens + c.cached_tokens;
    s.cache_write_tokens := s.cache_write_tokens + c.cache_write_tokens;
    s.output_tokens := s.output_tokens + c.output_tokens;
    RETURN s;
END $$;
