-- Notifies all runners. The payload lists the owned sessions whose inbox or flags changed, and an empty
-- payload means "look for due sessions". A long list is cut, which is safe because an owner also learns of a
-- change at its next write or renewal.
--
-- NOTIFY takes a lock that the whole server shares, and reaches every runner. So ordinary turns do without it:
-- they start with a wake-up over the bus.
CREATE FUNCTION wake_runners(owned bigint[]) RETURNS void LANGUAGE sql AS $$
    SELECT pg_notify('newt_wake', array_to_string(owned[1:300], ','))
$$;
