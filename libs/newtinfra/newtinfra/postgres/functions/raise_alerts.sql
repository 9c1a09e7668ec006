-- Queues a budget webhook for each of the `percents` of its cap that a tenant has spent. `stopped` means that
-- the cap refused a call, which counts as 100%. Each alert is queued only once for a period and a cap.
CREATE FUNCTION raise_alerts(
    of_agent text, of_tenant text, cap jsonb, first_day date, amount numeric, percents integer[], stopped boolean
) RETURNS void LANGUAGE sql AS $$
    INSERT INTO budget_alerts (agent, tenant, since, budget, percent, spent)
    SELECT of_agent, of_tenant, first_day, cap, percent, amount FROM unnest(percents) percent
    WHERE amount * 100 >= budget_cap(cap) * percent OR (stopped AND percent = 100)
    ORDER BY percent
    ON CONFLICT DO NOTHING
$$;
