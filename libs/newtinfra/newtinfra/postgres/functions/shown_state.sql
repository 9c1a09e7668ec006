-- Returns the state that the API shows: an open event is pending unless its time is still to come.
CREATE FUNCTION shown_state(state text, deliver_at timestamptz) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN state <> 'open' THEN state WHEN deliver_at > now() THEN 'scheduled' ELSE 'pending' END
$$;
