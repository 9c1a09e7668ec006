-- The composite types that the functions take. They mirror newtcore.ports.store.

CREATE TYPE arrival AS (inbox_id bigint, at timestamptz, body bytea);

CREATE TYPE new_timer AS (id text, deliver_at timestamptz, body bytea, name text);

CREATE TYPE timer_change AS (name text, id text, deliver_at timestamptz, body bytea, follows bigint);

CREATE TYPE new_approval AS (id text, approver text, expires_at timestamptz);

CREATE TYPE new_child AS (agent text, key text, memory bytea, event text, body bytea);

CREATE TYPE turn_commit AS (
    turn uuid, record bytea, memory bytea, children new_child[], report text, announced bytea[],
    questions text[], asked new_approval[],
    block bytea, entries integer, checkpoint bytea, kept_blocks integer,
    consumed bigint[], dead bigint[], timers new_timer[], unscheduled text[], webhook bytea,
    input_tokens bigint, cached_tokens bigint, cache_write_tokens bigint, output_tokens bigint
);

CREATE TYPE lease_release AS (
    timers timer_change[], expired bigint[],
    commit turn_commit, error text, failures integer, wait_seconds float8, seen_event bigint,
    died boolean, unreadable boolean, compaction text, compaction_wait_seconds float8
);

-- Its kind is 'attempt', or for a turn that has ended 'turn', 'failed_turn' or 'compaction'.
CREATE TYPE charge AS (
    kind text, route text, model text,
    input_tokens bigint, cached_tokens bigint, cache_write_tokens bigint, output_tokens bigint,
    hour_write_tokens bigint, usd numeric, reservation integer
);

-- `defaults` is newtcore.ports.budgets.Defaults, as JSON.
CREATE TYPE wanted_reservation AS (session_id bigint, leased_at timestamptz, worst charge, defaults text);

CREATE TYPE session_write AS (
    session_id bigint, epoch bigint, leased_at timestamptz, number integer, renew boolean,
    opens uuid, prefix bytea, compacts boolean, entries bytea, lines bytea, frames integer,
    charges charge[], settled integer[],
    releases boolean, release lease_release
);
