-- Three rules keep these tables consistent.
--
-- 1. The session row is the lock for all that belongs to it. A writer locks it first, and reads in a
--    later statement: only a new statement sees what the lock's last holder committed.
-- 2. A writer that locks several sessions does so in the order of their ids.
-- 3. A hot write is one function call, so a process that is paused holds no lock.
--
-- Documents are bytea: jsonb would reorder keys, and so change the bytes of a prompt.

CREATE TABLE sessions (
    id                  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,  -- never reused, unlike the key
    agent               text NOT NULL,
    key                 text COLLATE "C" NOT NULL,
    created_at          timestamptz NOT NULL DEFAULT now(),

    -- When a runner should next claim it; NULL when there is nothing to do. While it has an owner,
    -- this is when the lease runs out.
    due_at              timestamptz,
    lane                smallint NOT NULL DEFAULT 0,  -- 0 interactive, 1 background, 2 suspected of killing runners
    paused              boolean NOT NULL DEFAULT false,

    owner               text,
    epoch               bigint NOT NULL DEFAULT 0,
    last_write          integer NOT NULL DEFAULT 0,  -- within this epoch
    deaths              smallint NOT NULL DEFAULT 0,  -- owners in a row that died without advancing the turn

    turn                uuid,  -- the open turn: one that has a journal
    prefix              bytea,  -- the digest of its prefix
    taken               bigint[] NOT NULL DEFAULT '{}',  -- events that a runner has read: too late to withdraw
    cancel              boolean NOT NULL DEFAULT false,  -- of the open turn, or else of the events in `taken`

    failures            integer NOT NULL DEFAULT 0,
    last_error          text,
    retry_at            timestamptz,
    compact_at          timestamptz,  -- NULL when history is within its budget
    compaction_failures integer NOT NULL DEFAULT 0,

    last_event          bigint NOT NULL DEFAULT 0,  -- the newest inbox id
    settled_event       bigint NOT NULL DEFAULT 0,  -- last_event when the last turn ended
    live_seq            bigint NOT NULL DEFAULT 0,
    blocks              integer NOT NULL DEFAULT 0,
    history_entries     bigint NOT NULL DEFAULT 0,
    live_from           integer NOT NULL DEFAULT 0,  -- the first block that prompts hold
    memory              bytea,  -- newtcore.session.state.SessionState

    turns               integer NOT NULL DEFAULT 0,
    input_tokens        bigint NOT NULL DEFAULT 0,
    cached_tokens       bigint NOT NULL DEFAULT 0,
    cache_write_tokens  bigint NOT NULL DEFAULT 0,
    output_tokens       bigint NOT NULL DEFAULT 0,

    UNIQUE (agent, key)
) WITH (fillfactor = 70);

CREATE INDEX sessions_due ON sessions (agent, lane, due_at) WHERE due_at IS NOT NULL;

-- The few that the list's filters and pruning look for, so that finding them reads no idle session.
CREATE INDEX sessions_busy ON sessions (agent, key) WHERE turn IS NOT NULL OR prefix IS NOT NULL OR owner IS NOT NULL;
CREATE INDEX sessions_paused ON sessions (agent, key) WHERE paused;
CREATE INDEX sessions_failing ON sessions (agent, key) WHERE last_error IS NOT NULL;

-- Where a deleted session's frame numbers ended, so that a new session under the key continues them.
CREATE TABLE tombstones (
    name       bytea PRIMARY KEY,  -- tombstone_name(agent, key)
    live_seq   bigint NOT NULL,
    deleted_at timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX tombstones_age ON tombstones (deleted_at);

-- Child tables have no foreign keys: each insert already holds the session's lock, and a key would
-- check it again for every row. `erase_session` is the one place that removes them.

CREATE SEQUENCE inbox_ids;  -- drawn under the session's lock, so a session's ids commit in order

CREATE TABLE events (
    session_id  bigint NOT NULL,
    id          text COLLATE "C" NOT NULL,
    inbox_id    bigint NOT NULL,
    state       text NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'consumed', 'dead')),
    steers      boolean NOT NULL,  -- joins a running turn; never a timer
    interactive boolean NOT NULL,
    received_at timestamptz NOT NULL,
    deliver_at  timestamptz,  -- set on a timer
    hold        interval,  -- set on a collected event: how long the person must be quiet
    consumed_at timestamptz,
    error       text,  -- why it is dead
    body        bytea NOT NULL,  -- newtcore.session.events.Event
    PRIMARY KEY (session_id, id)
);

CREATE INDEX events_open ON events (session_id, inbox_id) WHERE state = 'open';
CREATE INDEX events_dead ON events (session_id, inbox_id) WHERE state = 'dead';
CREATE INDEX events_consumed ON events (consumed_at) WHERE state = 'consumed';

-- One row for each turn: a prompt reads whole turns, and never decodes those it has seen before.
CREATE TABLE history (
    session_id bigint NOT NULL,
    block      integer NOT NULL,  -- from 0
    turn       uuid NOT NULL,
    first_seq  bigint NOT NULL,  -- of its first message, from 0
    entries    integer NOT NULL,  -- 0 for a compaction that saved nothing else
    body       bytea NOT NULL,  -- newtcore.prompt.layers.Block
    checkpoint bytea,  -- newtcore.builtins.checkpoint.Checkpoint, on a compaction's block
    live_from  integer,  -- with a checkpoint: the first block that prompts still hold
    PRIMARY KEY (session_id, block)
);

CREATE INDEX history_by_seq ON history (session_id, first_seq) WHERE entries > 0;
CREATE INDEX history_checkpoints ON history (session_id, block) WHERE checkpoint IS NOT NULL;

CREATE TABLE journal (
    session_id bigint NOT NULL,
    epoch      bigint NOT NULL,
    write      integer NOT NULL,
    entries    bytea NOT NULL,  -- a JSON array of newtcore.turn.journal.Entry
    PRIMARY KEY (session_id, epoch, write)
);

-- A journal lives for seconds: compressing it would cost more than writing it.
ALTER TABLE journal ALTER entries SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);

CREATE TABLE prefixes (
    digest    bytea PRIMARY KEY,
    stored_at timestamptz NOT NULL DEFAULT now(),
    body      bytea NOT NULL  -- newtcore.prompt.prefix.Prefix
);

-- One row for each write: frames last_seq - n + 1 to last_seq, as n lines of JSON.
CREATE TABLE frames (
    session_id bigint NOT NULL,
    last_seq   bigint NOT NULL,
    at         timestamptz NOT NULL DEFAULT now(),
    lines      bytea NOT NULL,
    PRIMARY KEY (session_id, last_seq)
);

ALTER TABLE frames ALTER lines SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);
CREATE INDEX frames_age ON frames (at);

CREATE TABLE turns (
    session_id bigint NOT NULL,
    number     integer NOT NULL,  -- from 1
    record     bytea NOT NULL,  -- newtapi.records.TurnRecord
    PRIMARY KEY (session_id, number)
);

ALTER TABLE turns ALTER record SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);

CREATE TABLE webhooks (
    session_id bigint NOT NULL,
    number     integer NOT NULL,  -- the turn's
    agent      text NOT NULL,
    due_at     timestamptz,  -- NULL while an earlier one of the session is undelivered
    attempts   integer NOT NULL DEFAULT 0,
    sending    boolean NOT NULL DEFAULT false,  -- a runner awaits the answer, so hurrying it would send two at once
    last_error text,
    body       bytea NOT NULL,  -- newtapi.records.WebhookBody
    PRIMARY KEY (session_id, number)
);

-- By agent, so that nobody reads through the backlog of an endpoint that is down.
CREATE INDEX webhooks_due ON webhooks (agent, due_at) WHERE due_at IS NOT NULL;
