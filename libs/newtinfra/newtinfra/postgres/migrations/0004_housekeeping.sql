-- What a runner does beside turns: webhooks and pruning.

-- Due webhooks are found by agent, so that nobody reads through the backlog of an endpoint that is down.
ALTER TABLE webhooks ADD agent text NOT NULL;
DROP INDEX webhooks_due;
CREATE INDEX webhooks_due ON webhooks (agent, due_at) WHERE due_at IS NOT NULL;

CREATE FUNCTION name_webhook_agent() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.agent := (SELECT agent FROM sessions WHERE id = NEW.session_id);
    RETURN NEW;
END $$;

CREATE TRIGGER name_agent BEFORE INSERT ON webhooks FOR EACH ROW EXECUTE FUNCTION name_webhook_agent();

-- Under the session's lock, or a commit could queue a webhook behind this one as it goes, and it would
-- never be due. True if another is now due.
CREATE FUNCTION webhook_delivered(session bigint, turn_number integer) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM sessions WHERE id = session FOR NO KEY UPDATE;
    DELETE FROM webhooks WHERE session_id = session AND number = turn_number;
    IF FOUND THEN
        UPDATE webhooks SET due_at = now()
        WHERE session_id = session AND number = (SELECT min(number) FROM webhooks WHERE session_id = session);
    END IF;
    RETURN FOUND;
END $$;

CREATE INDEX tombstones_age ON tombstones (deleted_at);
