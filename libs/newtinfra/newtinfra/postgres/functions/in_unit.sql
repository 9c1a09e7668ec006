-- Returns `usd` if the budget is in dollars, and otherwise `tokens`.
CREATE FUNCTION in_unit(budget jsonb, tokens numeric, usd numeric) RETURNS numeric LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN budget ? 'usd' THEN usd ELSE tokens END
$$;
