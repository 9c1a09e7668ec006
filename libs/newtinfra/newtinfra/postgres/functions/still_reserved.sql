-- Returns whether the charge is a reservation that can still be settled. Once its lease has ended, nobody will learn
-- what the attempt cost, and so it counts as spent.
CREATE FUNCTION still_reserved(c charges) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM sessions s WHERE s.id = c.session_id AND s.leased_at = c.leased_at AND s.owner IS NOT NULL)
$$;
