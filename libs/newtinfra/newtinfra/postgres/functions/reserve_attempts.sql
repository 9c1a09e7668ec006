-- Makes a batch of reservations, and returns each one's place in the batch with its outcome. A reservation
-- whose lease has ended gets no row. Tenants are locked in a fixed order, so two batches cannot deadlock.
CREATE FUNCTION reserve_attempts(wanted wanted_reservation[], alert_percents integer[])
RETURNS TABLE (place bigint, outcome text, of_session boolean, cap jsonb, spent numeric, seconds_left float8)
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    w      record;
    payer  text[];
    own    tenants;
    alerts boolean;
    room   numeric;
BEGIN
    FOR w IN
        SELECT * FROM (
            SELECT a.*, s AS session, paying_agent(s) AS agent, coalesce(s.tenant, '') AS tenant
            FROM unnest(wanted) WITH ORDINALITY a
            JOIN sessions s ON s.id = a.session_id AND s.leased_at = a.leased_at AND s.owner IS NOT NULL
            OFFSET 0
        ) leased
        ORDER BY hashtext(agent), hashtext(tenant), ordinality
    LOOP
        IF payer IS DISTINCT FROM ARRAY[w.agent, w.tenant, w.defaults] THEN
            payer := ARRAY[w.agent, w.tenant, w.defaults];
            -- Only this function takes the tenant's lock, and it locks no session. Settling a reservation
            -- only frees room in the budget, so it does not need the lock.
            PERFORM pg_advisory_xact_lock(hashtext(w.agent), hashtext(w.tenant));
            SELECT * INTO own FROM tenants WHERE agent = w.agent AND name = w.tenant;
            own.agent := w.agent;
            own.name := w.tenant;
            own.budget := coalesce(own.budget, w.defaults::jsonb -> 'budget');
            own.session_budget := coalesce(own.session_budget, w.defaults::jsonb -> 'session_budget');
            alerts := w.defaults::jsonb @> '{"alerts": true}';
            room := NULL;
        END IF;
        place := w.ordinality;
        SELECT * INTO room, outcome, of_session, cap, spent, seconds_left
        FROM reserve_attempt(w.session, own, w.worst, alerts, alert_percents, room);
        RETURN NEXT;
    END LOOP;
END $$;
