-- The gateway's writes. Each is one call, and answers with a word for what happened.

CREATE FUNCTION lease_held(s sessions) RETURNS boolean
    LANGUAGE sql STABLE RETURN s.owner IS NOT NULL AND s.due_at > now();

CREATE FUNCTION turn_open(s sessions) RETURNS boolean
    LANGUAGE sql STABLE RETURN s.turn IS NOT NULL OR lease_held(s);

-- The state that the API shows: an open event is pending unless its time is still to come.
CREATE FUNCTION shown_state(state text, deliver_at timestamptz) RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE WHEN state <> 'open' THEN state WHEN deliver_at > now() THEN 'scheduled' ELSE 'pending' END;

-- Its id is NULL when there is no such session.
CREATE FUNCTION lock_session(of_agent text, with_key text) RETURNS sessions LANGUAGE sql AS $$
    SELECT * FROM sessions WHERE agent = of_agent AND key = with_key FOR NO KEY UPDATE
$$;

-- Creates those that do not exist, and gives their ids. Call it before taking any lock: an insert
-- waits for a rival's, so these too need one order.
CREATE FUNCTION create_sessions(agents text[], keys text[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    born bigint[];
BEGIN
    WITH created AS (
        INSERT INTO sessions (agent, key)
        SELECT DISTINCT w.agent, w.key COLLATE "C" FROM unnest(agents, keys) w (agent, key)
        WHERE (SELECT s.id FROM sessions s WHERE s.agent = w.agent AND s.key = w.key) IS NULL
        ORDER BY 1, 2
        ON CONFLICT DO NOTHING
        RETURNING id
    )
    SELECT coalesce(array_agg(id), '{}') INTO born FROM created;
    -- A statement of its own: the insert may have waited for the delete that left the tombstone.
    UPDATE sessions s
    SET live_seq = coalesce((SELECT t.live_seq FROM tombstones t WHERE t.name = tombstone_name(s.agent, s.key)), 0)
    WHERE s.id = ANY (born);
    RETURN born;
END $$;

-- Stores the flags of a locked session whose inbox or flags changed, and tells the runners.
CREATE FUNCTION store_flags(s sessions) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    s := scheduled(s);
    UPDATE sessions
    SET due_at = s.due_at, lane = s.lane, paused = s.paused, cancel = s.cancel, taken = s.taken,
        retry_at = s.retry_at, failures = s.failures, last_error = s.last_error
    WHERE id = s.id;
    PERFORM wake_runners(CASE WHEN s.owner IS NULL THEN '{}' ELSE ARRAY[s.id] END);
END $$;

-- One row for each item, in any order, but none for an item whose session was deleted meanwhile.
-- An item with an id in `only_in` goes to that very session, and never creates one.
--
-- The settings keep a plan made while the tables were empty from scanning them once they are not.
CREATE FUNCTION accept_events(
    agents text[], keys text[], only_in bigint[], ids text[], steering boolean[], interactives boolean[],
    deliver_ats timestamptz[], holds interval[], bodies bytea[], room integer
) RETURNS TABLE (item integer, outcome text, session bigint, born boolean, inbox bigint, seq bigint, data bytea)
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    targets bigint[];
    created bigint[] := '{}';
    owned   bigint[] := '{}';
    stored  boolean := false;
    s       sessions;
    was     bigint;
    queue   text;
BEGIN
    FOR attempt IN 1..2 LOOP
        targets := ARRAY(
            SELECT coalesce(w.id, (SELECT x.id FROM sessions x WHERE x.agent = w.agent AND x.key = w.key))
            FROM unnest(agents, keys, only_in) w (agent, key, id)
        );
        EXIT WHEN attempt = 2 OR array_position(targets, NULL) IS NULL;
        SELECT create_sessions(array_agg(w.agent), array_agg(w.key)) INTO created
        FROM unnest(agents, keys, targets) w (agent, key, id) WHERE w.id IS NULL;
    END LOOP;

    FOR session IN SELECT DISTINCT unnest(targets) ORDER BY 1 LOOP
        SELECT * INTO s FROM sessions WHERE id = session FOR NO KEY UPDATE;
        CONTINUE WHEN NOT FOUND;
        born := session = ANY (created);
        was := s.live_seq;
        FOREACH item IN ARRAY array_positions(targets, session) LOOP
            queue := shown_state('open', deliver_ats[item]);
            SELECT e.inbox_id, e.body INTO inbox, data FROM events e WHERE e.session_id = s.id AND e.id = ids[item];
            IF FOUND THEN
                outcome := 'duplicate';
            ELSIF room <= (
                SELECT count(*) FROM events e
                WHERE e.session_id = s.id AND e.state = 'open' AND shown_state(e.state, e.deliver_at) = queue
            ) THEN
                outcome := queue;  -- names the one that is full
            ELSE
                outcome := 'stored';
                inbox := nextval('inbox_ids');
                s.last_event := inbox;
                s.live_seq := s.live_seq + 1;
                IF interactives[item] AND deliver_ats[item] IS NULL THEN
                    s.retry_at := NULL;
                END IF;
                data := convert_to(
                    format('{"type":"received","event_id":%s,"inbox_id":%s}', to_json(ids[item]), inbox), 'UTF8'
                );
                INSERT INTO events (session_id, id, inbox_id, steers, interactive, received_at, deliver_at, hold, body)
                VALUES (s.id, ids[item], inbox, steering[item], interactives[item], now(), deliver_ats[item],
                        holds[item], bodies[item]);
                INSERT INTO frames (session_id, last_seq, lines) VALUES (s.id, s.live_seq, data);
            END IF;
            seq := s.live_seq;
            RETURN NEXT;
        END LOOP;
        CONTINUE WHEN s.live_seq = was;
        s := scheduled(s);
        UPDATE sessions
        SET due_at = s.due_at, lane = s.lane, retry_at = s.retry_at, last_event = s.last_event, live_seq = s.live_seq
        WHERE id = s.id;
        stored := true;
        IF s.owner IS NOT NULL THEN
            owned := owned || s.id;
        END IF;
    END LOOP;
    IF stored THEN
        PERFORM wake_runners(owned);
    END IF;
END $$;

CREATE FUNCTION withdraw_event(of_agent text, with_key text, event text, only_dead boolean) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
    e record;
BEGIN
    IF s.id IS NULL THEN
        RETURN 'no_session';
    END IF;
    SELECT state, inbox_id, deliver_at INTO e FROM events WHERE session_id = s.id AND id = event;
    IF NOT FOUND THEN
        RETURN 'no_event';
    ELSIF only_dead AND e.state <> 'dead' THEN
        RETURN 'not_dead';
    ELSIF e.state = 'consumed' OR (e.state = 'open' AND e.inbox_id = ANY (s.taken)) THEN
        RETURN 'taken';
    END IF;
    DELETE FROM events WHERE session_id = s.id AND id = event;
    IF s.owner IS NULL AND s.turn IS NULL AND shown_state(e.state, e.deliver_at) <> 'scheduled'
        AND NOT EXISTS (SELECT FROM events WHERE session_id = s.id AND state = 'dead')
        AND NOT EXISTS (
            SELECT FROM events WHERE session_id = s.id AND state = 'open' AND shown_state(state, deliver_at) = 'pending'
        )
    THEN  -- nothing is left to fail
        s.last_error := NULL;
        s.retry_at := NULL;
        s.failures := 0;
    END IF;
    PERFORM store_flags(s);
    RETURN 'done';
END $$;

-- One dead event, or with NULL all of the session's. Each keeps its inbox id, so an old message can
-- never pass for the answer to a question that was asked after it.
CREATE FUNCTION retry_events(of_agent text, with_key text, event text, OUT outcome text, OUT retried integer)
LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    UPDATE events SET state = 'open', error = NULL
    WHERE session_id = s.id AND state = 'dead' AND (event IS NULL OR id = event);
    GET DIAGNOSTICS retried = ROW_COUNT;
    outcome := CASE
        WHEN s.id IS NULL THEN 'no_session'
        WHEN retried > 0 THEN 'done'
        WHEN EXISTS (SELECT FROM events WHERE session_id = s.id AND id = event) THEN 'not_dead'
        ELSE 'no_event'
    END;
    IF retried > 0 THEN
        s.retry_at := NULL;
        PERFORM store_flags(s);
    END IF;
END $$;

CREATE FUNCTION cancel_turn(of_agent text, with_key text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    IF s.id IS NULL THEN
        RETURN 'no_session';
    ELSIF NOT turn_open(s) THEN
        -- A turn that failed before it could open is only waiting, and its events can be cancelled too.
        s.taken := ARRAY(
            SELECT inbox_id FROM events
            WHERE session_id = s.id AND s.failures > 0 AND state = 'open' AND shown_state(state, deliver_at) = 'pending'
        );
        IF cardinality(s.taken) = 0 THEN
            RETURN 'no_turn';
        END IF;
    ELSIF cardinality(s.taken) = 0 THEN  -- a compaction: the cancel is also for the messages that it holds up
        s.taken := ARRAY(
            SELECT inbox_id FROM events
            WHERE session_id = s.id AND state = 'open' AND deliver_at IS NULL AND NOT s.paused
              AND inbox_id <= (  -- with the background events before them, which they must not pass
                  SELECT max(inbox_id) FROM events
                  WHERE session_id = s.id AND state = 'open' AND interactive AND deliver_at IS NULL
              )
        );
    END IF;
    s.cancel := true;
    s.retry_at := NULL;
    PERFORM store_flags(s);
    RETURN 'done';
END $$;

CREATE FUNCTION pause_session(of_agent text, with_key text, pause boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    IF s.id IS NULL THEN
        RETURN 'no_session';
    END IF;
    s.paused := pause;
    PERFORM store_flags(s);
    RETURN 'done';
END $$;

CREATE FUNCTION delete_session(of_agent text, with_key text, force boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    IF s.id IS NULL THEN
        RETURN 'no_session';
    ELSIF lease_held(s) AND NOT force THEN
        RETURN 'leased';
    END IF;
    PERFORM erase_session(s);
    IF s.owner IS NOT NULL THEN
        PERFORM wake_runners(ARRAY[s.id]);
    END IF;
    RETURN 'done';
END $$;

-- The source is not locked: a long copy must not hold up its turns.
CREATE FUNCTION fork_session(
    of_agent text, with_key text, to_agent text, to_key text, through uuid, OUT outcome text, OUT copied bigint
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
    -- One statement, so one snapshot: the rows, the counters, and that the source is still there.
    WITH copy AS (
        INSERT INTO history (session_id, block, turn, first_seq, entries, body, checkpoint, live_from)
        SELECT target, block, turn, first_seq, entries, body, checkpoint, live_from
        FROM history WHERE session_id = source AND (cut IS NULL OR block <= cut)
        RETURNING block, entries, live_from
    )
    UPDATE sessions
    SET blocks = (SELECT coalesce(max(block) + 1, 0) FROM copy),
        history_entries = (SELECT coalesce(sum(entries), 0) FROM copy),
        live_from = coalesce((SELECT c.live_from FROM copy c WHERE c.live_from IS NOT NULL ORDER BY block DESC LIMIT 1), 0)
    WHERE id = target AND EXISTS (SELECT FROM sessions WHERE id = source)
    RETURNING 'done', history_entries INTO outcome, copied;
    IF NOT FOUND THEN
        DELETE FROM sessions WHERE id = target;
        outcome := 'no_session';
    END IF;
END $$;

-- Adds a block that no turn made. False under an open turn, whose prompt must stay the same bytes.
-- An owner whose lease has run out counts too: until it is replaced, its writes are still good.
CREATE FUNCTION append_outside_turn(s sessions, messages integer, written bytea) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF s.turn IS NOT NULL OR s.owner IS NOT NULL THEN
        RETURN false;
    END IF;
    INSERT INTO history (session_id, block, turn, first_seq, entries, body)
    VALUES (s.id, s.blocks, gen_random_uuid(), s.history_entries, messages, written);
    UPDATE sessions SET blocks = blocks + 1, history_entries = history_entries + messages WHERE id = s.id;
    RETURN true;
END $$;

-- A consumed event stands for the message in the inbox, so that a repeat is known as one.
CREATE FUNCTION record_message(
    of_agent text, with_key text, event text, receipt bytea, written bytea, OUT outcome text, OUT earlier bytea
) LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    SELECT body INTO earlier FROM events WHERE session_id = s.id AND id = event;
    IF s.id IS NULL THEN
        outcome := 'no_session';
    ELSIF earlier IS NOT NULL THEN
        outcome := 'done';
    ELSIF append_outside_turn(s, 1, written) THEN
        INSERT INTO events (session_id, id, inbox_id, state, steers, interactive, received_at, consumed_at, body)
        VALUES (s.id, event, nextval('inbox_ids'), 'consumed', false, false, now(), now(), receipt);
        outcome := 'done';
    ELSE
        outcome := 'turn_open';
    END IF;
END $$;

-- Moves held events to history. The caller made the block from them without the lock, so they must
-- all still be held.
CREATE FUNCTION file_events(of_agent text, with_key text, held bigint[], written bytea) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    IF s.id IS NULL THEN
        RETURN 'no_session';
    ELSIF NOT s.paused OR cardinality(held) <> (
        SELECT count(*) FROM events WHERE session_id = s.id AND state = 'open' AND inbox_id = ANY (held)
    ) THEN
        RETURN 'changed';
    ELSIF NOT append_outside_turn(s, cardinality(held), written) THEN
        RETURN 'turn_open';
    END IF;
    UPDATE events SET state = 'consumed', consumed_at = now()
    WHERE session_id = s.id AND state = 'open' AND inbox_id = ANY (held);
    PERFORM store_flags(s);
    RETURN 'done';
END $$;

CREATE FUNCTION drop_webhook(of_agent text, with_key text, turn_number bigint) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    s sessions := lock_session(of_agent, with_key);
BEGIN
    DELETE FROM webhooks WHERE session_id = s.id AND number = turn_number;
    IF NOT FOUND THEN
        RETURN CASE WHEN s.id IS NULL THEN 'no_session' ELSE 'no_webhook' END;
    END IF;
    UPDATE webhooks SET due_at = now()
    WHERE session_id = s.id AND due_at IS NULL
      AND number = (SELECT min(number) FROM webhooks WHERE session_id = s.id);
    RETURN 'done';
END $$;

-- Session tokens are signed with this and the agent's token. With the agent's token alone, whoever
-- holds a session token could try guesses at it offline.
CREATE TABLE token_secret AS SELECT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) AS secret;
