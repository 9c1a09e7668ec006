"""These adapters keep the webhook queue in Postgres, and delete old rows.

These statements skip locked rows, so they can do without the session's lock and still never deadlock.
"""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from newt_runner.pruning import Kind
from newt_runner.webhooks import AgentLane, Delivery, Lane
from newtinfra.postgres.database import Database

_TAKE = """
UPDATE webhooks SET due_at = clock_timestamp() + $4, attempts = attempts + 1, sending = true
WHERE ctid = ANY (ARRAY(
    SELECT due.ctid FROM unnest($1::text[], $2::smallint[], $3::integer[]) a (name, lane, room), LATERAL (
        SELECT ctid FROM webhooks WHERE agent = a.name AND lane = a.lane AND due_at <= now()
        ORDER BY due_at LIMIT a.room FOR UPDATE SKIP LOCKED
    ) due
))
RETURNING agent, session_id, number, attempts, body, lane
"""
# After a failover to a replica that lagged, the number may belong to another turn.
_DELIVERED = """
SELECT webhook_delivered($1, $2)
WHERE EXISTS (SELECT FROM webhooks WHERE session_id = $1 AND number = $2 AND body = $3)
"""
_FAILED = """
UPDATE webhooks SET last_error = $4, due_at = now() + $5, sending = false, lane = $6
WHERE session_id = $1 AND number = $2 AND attempts = $3
"""

_EXPIRED: dict[Kind, str] = {
    "events": """
        SELECT ctid FROM events WHERE state = 'consumed' AND consumed_at < now() - $1::interval
        ORDER BY consumed_at LIMIT $2
    """,
    # All earlier frames go too, so that a reader finds no gap: `at` is when a write began, and may not follow
    # the order of the frames' numbers.
    "frames": """
        SELECT f.ctid FROM (
            SELECT session_id, max(last_seq) AS through
            FROM (SELECT * FROM frames WHERE at < now() - $1::interval ORDER BY at LIMIT $2) old
            GROUP BY session_id
        ) s JOIN frames f ON f.session_id = s.session_id AND f.last_seq <= s.through
    """,
    "tombstones": """
        SELECT ctid FROM tombstones WHERE deleted_at < now() - $1::interval ORDER BY deleted_at LIMIT $2
    """,
    "files": "SELECT ctid FROM files WHERE NOT used AND stored_at < now() - $1::interval LIMIT $2",
    "session_spending": "SELECT ctid FROM session_spending WHERE day < now() - $1::interval LIMIT $2",
    "budget_alerts": """
        SELECT ctid FROM budget_alerts WHERE due_at IS NULL AND since < now() - $1::interval LIMIT $2
    """,
    "prefixes": """
        SELECT ctid FROM prefixes
        WHERE stored_at < now() - $1::interval
          AND digest NOT IN (SELECT prefix FROM sessions WHERE prefix IS NOT NULL)
        LIMIT $2
    """,
}


class PostgresWebhookQueue:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def take(self, room: Mapping[AgentLane, int], hold_seconds: float) -> Sequence[Delivery]:
        hold = timedelta(seconds=hold_seconds)
        agents, lanes = zip(*room, strict=True)
        rows = await self._database.fetch(_TAKE, agents, lanes, [*room.values()], hold)
        return [Delivery(*row) for row in rows]

    async def delivered(self, delivery: Delivery) -> bool:
        return bool(
            await self._database.fetchval(_DELIVERED, delivery.session_id, delivery.number, delivery.body)
        )

    async def failed(self, delivery: Delivery, error: str, wait_seconds: float) -> None:
        wait = timedelta(seconds=wait_seconds)
        await self._database.execute(
            _FAILED, delivery.session_id, delivery.number, delivery.attempt, error, wait, Lane.RETRY
        )


class PostgresPrunable:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def prune(self, kind: Kind, age: timedelta, limit: int) -> int:
        # A row that changes meanwhile gets a new ctid, and so is not deleted.
        status = await self._database.execute(
            f"""
            DELETE FROM {kind} WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM {kind} WHERE ctid = ANY (ARRAY({_EXPIRED[kind]})) FOR UPDATE SKIP LOCKED
            ))
            """,
            age,
            limit,
        )
        return int(status.removeprefix("DELETE "))
