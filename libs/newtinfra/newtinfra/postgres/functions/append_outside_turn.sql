-- Appends a block to history outside any turn. Returns false if a turn is open, since that turn's prompt must
-- not change. An owner whose lease has run out counts as an open turn too: until it is replaced, its writes
-- are still accepted.
CREATE FUNCTION append_outside_turn(s sessions, messages integer, written bytea) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF s.turn IS NOT NULL OR s.owner IS NOT NULL THEN
        RETURN false;
    END IF;
    INSERT INTO history (session_id, block, turn, first_seq, entries, body)
    VALUES (s.id, s.blocks, gen_random_uuid(), s.history_entries, messages, written);
    UPDATE sessions SET blocks = blocks + 1, history_entries = history_entries + messages, active_at = now()
    WHERE id = s.id;
    RETURN true;
END $$;
