"""Read the status of one session, or list those of many."""

from newt_gateway.store import Counters, Place
from newtinfra.postgres.database import Database

# An index for searching inside keys would need an extension, or would slow every turn's writes. So a search
# reads keys in the list's order, and one request reads at most this many.
KEYS_SEARCHED = 100_000

_OPEN = "SELECT count(*) FROM events e WHERE e.session_id = s.id AND e.state = 'open'"
_DEAD = "SELECT count(*) FROM events e WHERE e.session_id = s.id AND e.state = 'dead'"

STATUS = f"""
key, tenant, rehearsal, created_at, active_at AS last_active_at,
CASE WHEN lease_held(s) THEN owner END AS lease_owner, epoch AS lease_epoch,
turn_open(s) AS running, paused,
({_OPEN} AND shown_state(e.state, e.deliver_at) = 'pending') AS pending_events,
({_OPEN} AND shown_state(e.state, e.deliver_at) = 'scheduled'
 AND NOT starts_with(e.id, 'newt/expiry/')) AS scheduled_events,
({_DEAD}) AS dead_events,
(SELECT f.agent || '/' || f.key FROM sessions f
 WHERE f.id = s.lineage[cardinality(s.lineage)]) AS forked_from,
history_entries, live_seq, last_error, retry_at, turns,
input_tokens, cached_tokens, cache_write_tokens, output_tokens,
(SELECT ARRAY[p.agent, p.key] FROM sessions p WHERE p.id = s.parent_id) AS parent,
(SELECT count(*) FROM sessions c WHERE c.parent_id = s.id AND c.working) AS running_children,
(SELECT count(*) FROM webhooks w WHERE w.session_id = s.id) AS undelivered_webhooks,
(SELECT w.last_error FROM webhooks w WHERE w.session_id = s.id ORDER BY number LIMIT 1) AS webhook_error
"""

# Each filter is worded so that Postgres can answer it from partial indexes.
_FILTERS = {
    None: "true",
    "failing": """id = ANY (ARRAY(
        (SELECT id FROM sessions WHERE agent = $1 AND key > $2 AND last_error IS NOT NULL {of_tenant}
         {first})
        UNION SELECT session_id FROM events WHERE state = 'dead'
        UNION SELECT session_id FROM webhooks
              WHERE agent = $1 AND due_at IS NOT NULL AND last_error IS NOT NULL
    ))""",
    "running": "(turn IS NOT NULL OR owner IS NOT NULL) AND turn_open(s)",
    "paused": "paused",
}


async def list_statuses(
    database: Database,
    agent: str,
    state: str | None,
    place: Place,
    limit: int,
    tenant: str | None = None,
    part: str = "",
) -> list[Counters]:
    """List a page of sessions' statuses, as `SessionStore.statuses` describes."""
    by_key = isinstance(place, str)
    values: list[object] = [agent, place if by_key else "", limit]

    def given(value: object) -> str:
        values.append(value)
        return f"${len(values)}"

    order = "key" if by_key else "active_at DESC, key DESC"
    before = "" if by_key else f"AND (active_at, key) < ({given(place[0])}, {given(place[1])})"
    of_tenant = f"AND tenant = {given(tenant)}" if tenant else ""
    first = "ORDER BY key LIMIT $3" if by_key and not part else ""
    kept = _FILTERS[state].format(of_tenant=of_tenant, first=first)
    rows = f"FROM sessions s WHERE agent = $1 AND key > $2 {before} {of_tenant} AND {kept} ORDER BY {order}"
    statement = f"SELECT {STATUS} {rows} LIMIT $3"
    if part:
        matches = f"name ~ {given(_in_any_case(part))}"
        statement = f"""
        SELECT {STATUS}, n = {KEYS_SEARCHED} AS gave_up, NOT {matches} AS unwanted FROM (
            SELECT * FROM (
                SELECT key AS name, row_number() OVER (ORDER BY {order} ROWS UNBOUNDED PRECEDING) AS n
                {rows} LIMIT {KEYS_SEARCHED}
            ) read WHERE {matches} OR n = {KEYS_SEARCHED} LIMIT $3
        ) found, LATERAL (SELECT * FROM sessions WHERE agent = $1 AND key = name LIMIT 1) s ORDER BY n
        """
    return [dict(row) for row in await database.fetch(statement, *values)]


def _in_any_case(text: str) -> str:
    """Make a pattern that lists each letter's cases, since Postgres ignores case only for ASCII in a key."""

    def cases(letter: str) -> str:
        forms = {letter, letter.lower(), letter.upper(), letter.casefold()}
        forms |= {f"a{letter}".upper().lower()[1:]}  # Greek has another sigma for the end of a word.
        return "".join(f"\\U{ord(form):08x}" for form in sorted(forms) if len(form) == 1)

    return "".join(f"[{cases(letter)}]" for letter in text)
