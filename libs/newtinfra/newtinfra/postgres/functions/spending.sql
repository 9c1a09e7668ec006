-- Returns what a tenant, or else one session with its descendants, has spent and reserved in a period, in the budget's
-- unit. It reads in one statement, so a row that is being rolled up counts exactly once.
--
-- A reservation counts as spent as soon as its lease has run out. If it stayed open until its session was
-- claimed again, the turns that wait for it to be settled could fill every slot, and then no runner would
-- have room to claim that session.
CREATE FUNCTION spending(
    of_agent text, of_tenant text, of_session bigint, cap jsonb, since date, OUT spent numeric, OUT reserved numeric
) LANGUAGE plpgsql AS $$
DECLARE
    until date := since + ('1 ' || (cap ->> 'per'))::interval;
    members bigint[] := ARRAY(SELECT session_family(of_session) WHERE of_session IS NOT NULL);
BEGIN
    SELECT coalesce(sum(in_unit(cap, tokens, usd)) FILTER (WHERE NOT open), 0),
           coalesce(sum(in_unit(cap, tokens, usd)) FILTER (WHERE open), 0)
    INTO spent, reserved
    FROM (
        SELECT day, input_tokens + output_tokens, usd, false FROM ledger
        WHERE of_session IS NULL AND agent = of_agent AND tenant = of_tenant
        UNION ALL
        SELECT day, tokens, usd, false FROM session_spending WHERE session_id = ANY (members)
        UNION ALL
        SELECT day, input_tokens + output_tokens, usd, reservation IS NOT NULL AND EXISTS (
            SELECT FROM sessions s
            WHERE s.id = c.session_id AND s.leased_at = c.leased_at AND s.owner IS NOT NULL AND s.due_at > now()
        )
        FROM (
            SELECT * FROM charges WHERE of_session IS NULL AND agent = of_agent AND tenant = of_tenant
            UNION ALL
            SELECT * FROM charges WHERE session_id = ANY (members)
        ) c
    ) amounts (day, tokens, usd, open)
    WHERE day >= since AND day < until;
END $$;
