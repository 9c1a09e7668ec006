-- Stores a batch of posted events. Returns one row for each item, in any order, but none for an item whose
-- session was deleted meanwhile. It waits for no session's lock: an item whose session is locked gets the
-- outcome 'locked', and the caller sends it again.
--
-- An item with an id in `only_in` goes to the session with that id, and never creates one. An item's frame
-- comes in two parts, because the inbox id between them can be assigned only under the lock. If `wakes` is
-- true, the session may be due and has no owner, so the caller wakes a runner.
--
-- The SET clauses force index scans. Otherwise a plan that was cached while the tables were empty would still
-- read them whole after they have grown.
CREATE FUNCTION accept_events(
    agents text[], keys text[], only_in bigint[], ids text[], steering boolean[], own_turns boolean[], interactives boolean[],
    deliver_ats timestamptz[], holds interval[], bodies bytea[], frame_heads bytea[], frame_tails bytea[],
    tenants text[], room integer, most_holds integer
) RETURNS TABLE (item integer, outcome text, session bigint, is_new boolean, inbox bigint, seq bigint, data bytea, wakes boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    targets bigint[];
    created bigint[] := '{}';
    owned   bigint[] := '{}';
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
        SELECT * INTO s FROM sessions WHERE id = session FOR NO KEY UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            RETURN QUERY
            SELECT place, 'locked', session, false, NULL::bigint, NULL::bigint, NULL::bytea, false
            FROM unnest(array_positions(targets, session)) place
            WHERE EXISTS (SELECT FROM sessions WHERE id = session);
            CONTINUE;
        END IF;
        is_new := session = ANY (created);
        was := s.live_seq;
        FOREACH item IN ARRAY array_positions(targets, session) LOOP
            queue := shown_state('open', deliver_ats[item]);
            SELECT e.inbox_id, e.body INTO inbox, data FROM events e WHERE e.session_id = s.id AND e.id = ids[item];
            IF s.tenant <> tenants[item] THEN
                outcome := 'other_tenant';
            ELSIF FOUND THEN
                outcome := 'duplicate';
            ELSIF room <= (
                SELECT count(*) FROM events e
                WHERE e.session_id = s.id AND e.state = 'open' AND shown_state(e.state, e.deliver_at) = queue
            ) THEN
                outcome := queue;  -- The outcome names the queue that is full.
            ELSE
                outcome := 'stored';
                inbox := nextval('inbox_ids');
                s.last_event := inbox;
                s.tenant := coalesce(s.tenant, tenants[item]);
                s.live_seq := s.live_seq + 1;
                IF interactives[item] AND deliver_ats[item] IS NULL THEN
                    s.retry_at := NULL;
                END IF;
                data := frame_heads[item] || convert_to(inbox::text, 'UTF8') || frame_tails[item];
                INSERT INTO events (session_id, id, inbox_id, steers, alone, interactive, received_at, deliver_at, hold,
                                    longest_hold, body)
                VALUES (s.id, ids[item], inbox, steering[item], own_turns[item], interactives[item], now(), deliver_ats[item],
                        holds[item], holds[item] * most_holds, bodies[item]);
                INSERT INTO frames (session_id, last_seq, lines) VALUES (s.id, s.live_seq, data);
            END IF;
            seq := s.live_seq;
            wakes := s.owner IS NULL AND coalesce(deliver_ats[item] <= clock_timestamp(), true);
            RETURN NEXT;
        END LOOP;
        CONTINUE WHEN s.live_seq = was;
        s := scheduled(s);
        UPDATE sessions
        SET due_at = s.due_at, lane = s.lane, retry_at = s.retry_at, last_event = s.last_event, live_seq = s.live_seq,
            tenant = s.tenant
        WHERE id = s.id;
        IF s.owner IS NOT NULL THEN
            owned := owned || s.id;
        END IF;
    END LOOP;
    IF cardinality(owned) > 0 THEN
        PERFORM wake_runners(owned);
    END IF;
END $$;
