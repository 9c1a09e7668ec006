-- Returns the first day of the budget's period that holds the given day.
CREATE FUNCTION period_start(budget jsonb, day date) RETURNS date LANGUAGE sql IMMUTABLE AS $$
    SELECT date_trunc(budget ->> 'per', day::timestamp)::date
$$;
