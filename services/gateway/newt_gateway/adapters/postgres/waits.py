"""Implement `WaitStore` on Postgres."""

from contextlib import suppress

from newt_gateway.adapters.postgres.calls import change
from newt_gateway.errors import NotFound
from newt_gateway.names import SessionName
from newtinfra.postgres.database import Database

_WAITING = """
SELECT key FROM sessions
WHERE agent = $1 AND due_at IS NOT NULL AND (retry_at > now() OR compact_at > now())
"""
_END_THROTTLE = "SELECT pg_notify('newt_retry', $1)"


class PostgresWaits:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def end_waits(self, session: SessionName) -> int:
        ended = await self._end(session)
        await self._database.execute(_END_THROTTLE, session.agent)
        return ended

    async def end_all_waits(self, agent: str) -> int:
        """End the waits one session at a time, so that no lock is held for long."""
        ended = 0
        for (key,) in await self._database.fetch(_WAITING, agent):
            with suppress(NotFound):  # The session may have been deleted meanwhile.
                ended += await self._end(SessionName(agent, key))
        await self._database.execute(_END_THROTTLE, agent)
        return ended

    async def _end(self, session: SessionName) -> int:
        return int((await change(self._database, "end_waits", session))["ended"])
