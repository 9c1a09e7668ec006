"""This adapter keeps the webhook queue in Postgres.

`take` skips locked rows, so it can do without the session's lock and still never deadlock.
"""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from newt_runner.webhooks import AgentLane, Delivery, Lane
from newtinfra.postgres.database import Database

_TAKE = "SELECT agent, session_id, number, attempts, body, lane FROM take_webhooks($1, $2, $3, $4)"
# The body is compared too, since after a failover to a lagging replica the number may be another turn's.
_DELIVERED = """
SELECT webhook_delivered($1, $2)
WHERE EXISTS (SELECT FROM webhooks WHERE session_id = $1 AND number = $2 AND body = $3)
"""
_FAILED = """
UPDATE webhooks SET last_error = $4, due_at = now() + $5, sending = false, lane = $6
WHERE session_id = $1 AND number = $2 AND attempts = $3
"""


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
