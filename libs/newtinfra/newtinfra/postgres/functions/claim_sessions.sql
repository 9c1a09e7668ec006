-- Leases due sessions to a runner, and returns the data that their turns start from.
--
-- `holders` lists the tenants that have sessions running on this runner, and `held` says how many each has. `firsts` and
-- `lasts` give each agent's slice of both. An agent's last `reserved` slots go only to tenants that hold none, and `further`
-- marks a session whose tenant would hold more than one. `probed` lists the throttled agents. A session's `taken` lists
-- the events that a runner has read, which can no longer be withdrawn.
--
-- The SET clauses here and in the other frequent functions force index scans. Otherwise a plan that was
-- cached while the tables were empty would still read them whole after they have grown.
CREATE FUNCTION claim_sessions(
    known_version integer, runner text, lease interval, total integer, backgrounds integer, suspects integer,
    agents text[], running integer[], room integer[], probed text[], max_events integer, max_bytes integer,
    suspect_deaths integer, waited interval, reserved integer, holders text[], held integer[],
    firsts integer[], lasts integer[]
) RETURNS TABLE (
    session sessions, clock timestamptz, background boolean, blocks bytea[], checkpoint bytea,
    just_compacted boolean, journal bytea[], arrivals arrival[]
) LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    candidate record;
    s sessions;
    with_tenants text[];
BEGIN
    -- A runner that is older than the functions might lose session data that it does not know about.
    IF known_version < (SELECT version FROM newt_functions WHERE installed) THEN
        RAISE 'a newer newt has upgraded the database, so this runner takes no more sessions';
    END IF;
    with_tenants := ARRAY(
        SELECT name FROM unnest(agents) name, LATERAL (
            SELECT FROM sessions WHERE agent = name AND due_at IS NOT NULL AND tenant IS NOT NULL
            ORDER BY lane, hashtextextended(tenant, 0) LIMIT 1
        ) one
    );
    FOR candidate IN
        SELECT id, lane FROM (
            SELECT due.*, a.running, a.room,
                   row_number() OVER (PARTITION BY a.name ORDER BY due.lane, due.failures, due.place) AS rank
            FROM unnest(agents, running, room, firsts, lasts) a (name, running, room, first, last),
                 unnest(ARRAY[0, 1, 2]::smallint[], ARRAY[total, backgrounds, suspects]) l (lane, room),
                 LATERAL (
                     (SELECT id, lane, due_at, 0 AS failures, due_at - now() AS place, false AS further FROM sessions
                      WHERE agent = a.name AND lane = l.lane AND due_at <= now() - waited
                        AND l.room > 0 AND a.name <> ALL (probed || with_tenants)
                      ORDER BY due_at
                      -- The 16 extra replace any that another runner is claiming.
                      LIMIT least(a.room, l.room + 16))
                     UNION ALL
                     (SELECT id, lane, due_at, failures, now() - due_at, false FROM sessions
                      WHERE agent = a.name AND lane = l.lane AND due_at <= now() - waited
                        AND l.room > 0 AND a.name = ANY (probed)
                      ORDER BY due_at DESC
                      LIMIT 64)
                     UNION ALL
                     -- For a throttled agent, only one session of each tenant is a candidate, because the
                     -- failures may all be one tenant's.
                     SELECT id, l.lane, due_at, 0, ordinality * interval '1 second' - interval '1 day', further
                     FROM due_by_tenant(
                         a.name, l.lane, now() - waited, least(a.room, l.room + reserved + 16), reserved,
                         holders[a.first : a.last], held[a.first : a.last]
                     ) WITH ORDINALITY
                     WHERE l.room > 0 AND a.name = ANY (with_tenants) AND NOT (further AND a.name = ANY (probed))
                 ) due
        ) ranked
        WHERE rank <= room - reserved * further::integer
        ORDER BY lane = 1, running + rank, due_at
    LOOP
        EXIT WHEN total = 0;
        CONTINUE WHEN (candidate.lane = 1 AND backgrounds = 0) OR (candidate.lane = 2 AND suspects = 0);
        SELECT * INTO s FROM sessions WHERE id = candidate.id AND due_at <= now() - waited
        FOR NO KEY UPDATE SKIP LOCKED;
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
        -- A lease from before Postgres restarted does not count as a death. Its runner may have shut down
        -- cleanly during the outage, when it could not give the lease back.
        IF s.owner IS NOT NULL AND s.leased_at > pg_postmaster_start_time() THEN
            s.deaths := least(s.deaths + 1, 100);
        END IF;
        UPDATE sessions SET
            owner = runner, epoch = epoch + 1, last_write = 0, due_at = clock_timestamp() + lease, retry_at = NULL,
            leased_at = clock_timestamp(), deaths = s.deaths,
            -- If one more death would make the session a suspect, it moves to the suspects' lane now, because
            -- an owner that dies cannot move it.
            lane = CASE WHEN s.deaths + 1 >= suspect_deaths THEN 2 ELSE lane END,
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
