-- Sets, moves, continues or removes a named timer, and returns whether that changed anything.
-- The caller holds the session's lock, and schedules the session afterwards.
CREATE FUNCTION change_timer(s sessions, t timer_change) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    old record;
BEGIN
    SELECT id, inbox_id, deliver_at INTO old FROM events
    WHERE session_id = s.id AND state = 'open' AND timer = t.name AND timer <> '';
    IF t.follows IS NOT NULL THEN
        -- The change applies only if the occurrence that it `follows` is still the timer's next one. If a
        -- turn has taken that occurrence, it cannot be stored again for the same time, or it would fire
        -- twice.
        IF t.follows IS DISTINCT FROM old.inbox_id OR (old.inbox_id = ANY (s.taken) AND t.deliver_at = old.deliver_at) THEN
            RETURN false;
        END IF;
    ELSIF split_part(old.id, '/', -1) = split_part(t.id, '/', -1) THEN
        RETURN false;  -- The definition is the same, so an occurrence that is already due must stay.
    END IF;
    IF old.inbox_id = ANY (s.taken) THEN
        UPDATE events SET timer = '' WHERE session_id = s.id AND id = old.id;
    ELSE
        DELETE FROM events WHERE session_id = s.id AND id = old.id;
    END IF;
    IF t.id IS NOT NULL THEN
        INSERT INTO events (session_id, id, inbox_id, steers, interactive, received_at, deliver_at, body, timer)
        VALUES (s.id, t.id, nextval('inbox_ids'), false, false, now(), t.deliver_at, t.body, t.name)
        -- This very occurrence may exist already, and then it must not fire a second time.
        ON CONFLICT (session_id, id) DO UPDATE SET timer = t.name WHERE events.state = 'open';
    END IF;
    RETURN old.id IS NOT NULL OR t.id IS NOT NULL;
END $$;
