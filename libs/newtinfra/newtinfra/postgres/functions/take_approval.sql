-- Decides, under the lock, whether a turn may now send a question's answer to its tool. See Store.take_approval.
CREATE FUNCTION take_approval(session bigint, question text, relayed boolean, written_after bigint) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    open_turn uuid := (SELECT turn FROM sessions WHERE id = session FOR NO KEY UPDATE);
    a approvals;
BEGIN
    SELECT * INTO a FROM approvals WHERE session_id = session AND id = question;
    IF NOT FOUND OR (relayed AND a.expires_at <= clock_timestamp()) THEN
        RETURN 'closed';
    ELSIF relayed AND answer_waits(a) THEN
        RETURN 'answered';
    -- A later message from the person overtakes the answer. A consumed one counts too, since it may have
    -- steered an earlier turn, or staff may have moved it to history. The ancestors' events are searched as
    -- well, because the person who answers a child's question writes to one of them.
    ELSIF written_after IS NOT NULL AND EXISTS (
        WITH RECURSIVE line (id) AS (
            SELECT session UNION ALL SELECT s.parent_id FROM line JOIN sessions s USING (id) WHERE s.parent_id IS NOT NULL
        )
        SELECT FROM events
        WHERE session_id = ANY (ARRAY(SELECT id FROM line)) AND CASE WHEN inbox_id > written_after AND deliver_at IS NULL
            THEN NOT starts_with(id, 'newt/history/') AND convert_from(body, 'UTF8')::json ->> 'kind' IS DISTINCT FROM 'signal'
        END
    ) THEN
        RETURN 'overtaken';
    END IF;
    UPDATE approvals SET taken_by = open_turn WHERE session_id = session AND id = question;
    RETURN 'taken';
END $$;
