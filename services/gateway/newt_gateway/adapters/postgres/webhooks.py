"""Implement `WebhookStore` on Postgres. Runners poll for due webhooks each second, so none is woken."""

import re

from newt_gateway.adapters.postgres.calls import change, session_row
from newt_gateway.adapters.postgres.pages import next_cursor, page_of
from newt_gateway.names import SessionName
from newt_gateway.store import Listed, QueuedWebhook
from newtapi.records import WebhookBody
from newtcore.storage import read_stored
from newtinfra.postgres.database import Database

_UNDELIVERED = """
SELECT number, attempts, last_error, due_at, body FROM webhooks WHERE session_id = $1 AND number > $2::bigint
"""
# A page may read more bytes than usual, because the list omits the events' `meta`, which is most of a body.
_PAGE = page_of(_UNDELIVERED, order="number", limit="$3", size="octet_length(body)", page_bytes=4 << 20)

# This skips locked rows, which are being sent or removed, and so it cannot deadlock.
_RETRY = """
WITH hurried AS (
    UPDATE webhooks SET due_at = least(due_at, now()) WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM webhooks
        WHERE {which} = $1 AND due_at IS NOT NULL AND last_error IS NOT NULL AND NOT sending
        FOR UPDATE SKIP LOCKED
    ))
    RETURNING 1
)
SELECT count(*) FROM hurried
"""


class PostgresWebhooks:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def undelivered(self, session: SessionName, after: int, limit: int) -> Listed[QueuedWebhook]:
        (session_id,) = await session_row(self._database, "id", session)
        rows = await self._database.fetch(_PAGE, session_id, after, limit)
        queued = [
            QueuedWebhook(row[0], row[1], row[2], row[3], read_stored(row[4], WebhookBody, "a webhook"))
            for row in rows
        ]
        return Listed(queued, next_cursor(rows, "number"))

    async def retry(self, session: SessionName) -> int:
        (session_id,) = await session_row(self._database, "id", session)
        return int(await self._database.fetchval(_RETRY.format(which="session_id"), session_id))

    async def retry_all(self, agent: str) -> int:
        return int(await self._database.fetchval(_RETRY.format(which="agent"), agent))

    async def drop(self, session: SessionName, webhook_id: str) -> None:
        number = int(webhook_id) if re.fullmatch("[0-9]{1,18}", webhook_id) else None
        await change(self._database, "drop_webhook", session, number)
