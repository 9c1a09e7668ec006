-- Lists an agent's due sessions in one lane, in the order that shares a runner's slots among its tenants.
--
-- `holders` lists the tenants that have sessions running on the runner, smallest share first, and `held` says
-- how many each has. Sessions without a tenant count as the tenant ''. `further` is true if claiming the
-- session would give its tenant more than one slot.
--
-- The work does not grow with the backlog or with the number of tenants. If the `room` oldest sessions are
-- not all that are due, this also looks at the tenants of the 16 newest, at 16 that hold a slot, and at 32
-- others. Those are drawn at random, so no tenant stays hidden in the middle of a backlog.
CREATE FUNCTION due_by_tenant(
    of_agent text, in_lane smallint, due_by timestamptz, room integer, reserved integer, holders text[], held integer[]
) RETURNS TABLE (id bigint, due_at timestamptz, further boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    start bigint := hashtextextended(random()::text, 0);
BEGIN
    RETURN QUERY
    WITH RECURSIVE oldest AS (
        SELECT id, tenant, due_at FROM sessions WHERE agent = of_agent AND lane = in_lane AND due_at <= due_by
        ORDER BY due_at LIMIT room
    ), newest AS (
        SELECT id, tenant, due_at FROM sessions
        WHERE agent = of_agent AND lane = in_lane AND due_at <= due_by AND (SELECT count(*) = room FROM oldest)
        ORDER BY due_at DESC LIMIT 16
    ), drawn (hash) AS (
        SELECT start
        UNION  -- This drops a repeat, so the walk ends when it has gone round.
        SELECT next.hash FROM drawn, LATERAL (
            (SELECT hashtextextended(tenant, 0) AS hash FROM sessions
             WHERE agent = of_agent AND lane = in_lane AND due_at IS NOT NULL AND tenant IS NOT NULL
               AND hashtextextended(tenant, 0) > drawn.hash
             ORDER BY 1 LIMIT 1)
            UNION ALL
            (SELECT hashtextextended(tenant, 0) FROM sessions
             WHERE agent = of_agent AND lane = in_lane AND due_at IS NOT NULL AND tenant IS NOT NULL
             ORDER BY 1 LIMIT 1)
            LIMIT 1
        ) next
    ), looked_at (hash) AS (
        SELECT hashtextextended(tenant, 0) FROM newest
        UNION SELECT hashtextextended(holder, 0) FROM unnest(holders[:16]) holder
        UNION (SELECT hash FROM drawn LIMIT 33)
    ), seen AS (
        SELECT * FROM oldest
        UNION SELECT * FROM newest WHERE tenant IS NULL
        UNION SELECT due.* FROM looked_at, LATERAL (
            -- BETWEEN stands in for `=` on purpose. With `=`, Postgres could choose the index sessions_due,
            -- and would then read through other tenants' backlogs.
            SELECT id, tenant, due_at FROM sessions
            WHERE agent = of_agent AND lane = in_lane AND due_at IS NOT NULL AND tenant IS NOT NULL
              AND hashtextextended(tenant, 0) BETWEEN looked_at.hash AND looked_at.hash AND due_at <= due_by
            ORDER BY hashtextextended(tenant, 0), due_at LIMIT greatest(room - reserved, 1)
        ) due WHERE (SELECT count(*) = room FROM oldest)
    ), queued AS (
        SELECT id, due_at,
               coalesce(held[array_position(holders, coalesce(tenant, ''))], 0)
                   + row_number() OVER (PARTITION BY tenant ORDER BY due_at) - 1 AS ahead,
               coalesce((SELECT weight FROM tenants WHERE agent = of_agent AND name = seen.tenant), 1) AS weight
        FROM seen
    )
    -- A weighted lottery breaks ties between shares, or the oldest backlog would win every free slot.
    SELECT id, due_at, ahead > 0 FROM queued ORDER BY ahead / weight, -ln(1 - random()) / weight;
END $$;
