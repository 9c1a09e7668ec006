-- Ends the leases that a runner lost only because Postgres was unavailable, so that they do not count as
-- deaths.
--
-- With `unheard_after`, it also ends the leases that the runner was given after that time, by a claim whose
-- answer was lost. `locked` lists the sessions that were skipped because they were locked.
CREATE FUNCTION give_back_leases(
    runner text, session_ids bigint[], epochs bigint[], sinces timestamptz[], unheard_after timestamptz,
    suspect_deaths integer, OUT locked bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    lost record;
    s sessions;
BEGIN
    locked := '{}';
    FOR lost IN
        SELECT * FROM unnest(session_ids, epochs, sinces) l (id, epoch, since)
        UNION
        SELECT id, epoch, leased_at FROM sessions WHERE owner = runner AND leased_at > unheard_after
    LOOP
        SELECT * INTO s FROM sessions WHERE id = lost.id FOR NO KEY UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            locked := locked || ARRAY(SELECT id FROM sessions WHERE id = lost.id);
            CONTINUE;
        ELSIF s.epoch = lost.epoch AND s.leased_at = lost.since AND s.owner IS NOT NULL THEN
            s.owner := NULL;
            s.taken := CASE WHEN s.turn IS NOT NULL OR s.cancel THEN s.taken ELSE '{}' END;
        ELSIF s.epoch - lost.epoch BETWEEN 1 AND s.deaths AND lost.since > pg_postmaster_start_time() THEN
            -- A later claim has already counted the lost lease as a death, so that death is taken back.
            s.deaths := s.deaths - 1;
        ELSE
            CONTINUE;
        END IF;
        IF s.lane = 2 AND s.deaths + (s.owner IS NOT NULL)::integer < suspect_deaths THEN
            s.lane := 0;
        END IF;
        s := scheduled(s);
        UPDATE sessions SET owner = s.owner, taken = s.taken, deaths = s.deaths, lane = s.lane, due_at = s.due_at
        WHERE id = s.id;
    END LOOP;
END $$;
