-- Reserves an attempt's highest possible cost, if the tenant's budget and the session's both have room for
-- it. Otherwise the outcome is `busy` if only other reservations are in the way, or else the `reason` of a
-- newtcore.ports.budgets.Refusal. A repeated call reserves nothing more.
--
-- The caller holds the lock of the paying tenant, `own`. `room` is what the tenant's budget had left after
-- the last call under that lock, or NULL. Passing it on saves summing the tenant's spending for each
-- reservation of a batch.
CREATE FUNCTION reserve_attempt(
    s sessions, own tenants, worst charge, alerts boolean, percents integer[], INOUT room numeric,
    OUT outcome text, OUT of_session boolean, OUT cap jsonb, OUT spent numeric, OUT seconds_left float8
) LANGUAGE plpgsql AS $$
DECLARE
    first_day date;
    reserved  numeric;
    needed    numeric;
    busy      boolean := false;
BEGIN
    IF EXISTS (
        SELECT FROM charges WHERE session_id = s.id AND leased_at = s.leased_at AND reservation = worst.reservation
    ) THEN
        outcome := 'reserved';
        RETURN;
    END IF;

    FOREACH of_session IN ARRAY ARRAY[false, true] LOOP
        cap := CASE WHEN of_session THEN own.session_budget ELSE own.budget END;
        CONTINUE WHEN cap IS NULL;
        first_day := period_start(cap, utc_today());
        needed := in_unit(cap, worst.input_tokens + worst.output_tokens, worst.usd);
        CONTINUE WHEN NOT of_session AND needed <= room;
        SELECT * INTO spent, reserved
        FROM spending(own.agent, own.name, CASE WHEN of_session THEN root_session(s) END, cap, first_day);
        IF NOT of_session THEN
            room := budget_cap(cap) - spent - reserved;
        END IF;
        outcome := CASE
            WHEN needed IS NULL THEN 'unpriced'
            WHEN needed > budget_cap(cap) THEN 'too_large'
            WHEN spent + needed > budget_cap(cap) THEN 'spent'
        END;
        IF outcome IS NOT NULL THEN
            IF alerts AND NOT of_session AND outcome <> 'unpriced' THEN
                PERFORM raise_alerts(own.agent, own.name, cap, first_day, spent, percents, true);
            END IF;
            seconds_left := extract(epoch FROM first_day + ('1 ' || (cap ->> 'per'))::interval - (now() AT TIME ZONE 'UTC'));
            RETURN;
        END IF;
        busy := busy OR spent + reserved + needed > budget_cap(cap);
    END LOOP;

    outcome := CASE WHEN busy THEN 'busy' ELSE 'reserved' END;
    IF NOT busy THEN
        INSERT INTO charges (agent, tenant, day, route, model, attempts, input_tokens, output_tokens, usd,
                             session_id, budget, leased_at, reservation)
        VALUES (own.agent, own.name, utc_today(), worst.route, worst.model, 1, worst.input_tokens, worst.output_tokens,
                worst.usd, s.id, CASE WHEN alerts THEN own.budget END, s.leased_at, worst.reservation);
        room := room - in_unit(own.budget, worst.input_tokens + worst.output_tokens, worst.usd);
    END IF;
END $$;
