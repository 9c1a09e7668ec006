"""Implement `TimerStore` on Postgres."""

from datetime import datetime

from newt_gateway.adapters.postgres.calls import change, session_row
from newt_gateway.adapters.postgres.pages import next_cursor, page_of
from newt_gateway.errors import InboxFull, NotFound
from newt_gateway.names import SessionName
from newtcore.session.events import Arrival, Event
from newtcore.session.timers import TimerChange
from newtcore.storage import read_stored
from newtinfra.postgres.database import Database
from newtinfra.postgres.timers import timer_row

_UPCOMING = """
SELECT *, micros || '_' || inbox_id AS cursor FROM (
    SELECT (extract(epoch FROM deliver_at) * 1000000)::bigint AS micros, inbox_id, body FROM events
    WHERE session_id = $1 AND state = 'open' AND timer <> ''
) timers WHERE (micros, inbox_id) > ($2::bigint, $3::bigint)
"""
_UPCOMING_PAGE = page_of(_UPCOMING, order="micros, inbox_id", limit="$4", size="octet_length(body)")
_DUE = """
SELECT inbox_id, deliver_at, body FROM events
WHERE session_id = $1 AND state = 'open' AND timer = $2 AND timer <> '' AND deliver_at <= now()
"""


class PostgresTimers:
    def __init__(self, database: Database, room: int) -> None:
        self._database = database
        self._room = room

    async def now(self) -> datetime:
        now: datetime = await self._database.fetchval("SELECT now()")
        return now

    async def change(self, session: SessionName, to: TimerChange, /) -> Event | None:
        outcome, body = await change(self._database, "put_timer", session, timer_row(to), self._room)
        if outcome == "no_timer":
            raise NotFound("there is no such timer")
        if outcome == "full":
            raise InboxFull(f"the session already has {self._room} timers (limits.pending_events)")
        return read_stored(body, Event, "a timer") if body else None

    async def due(self, session: SessionName, name: str) -> list[Arrival]:
        (session_id,) = await session_row(self._database, "id", session)
        rows = await self._database.fetch(_DUE, session_id, name)
        return [Arrival(inbox_id, at, read_stored(body, Event, "a timer")) for inbox_id, at, body in rows]

    async def upcoming(self, session: SessionName, cursor: str, limit: int) -> tuple[list[Event], str | None]:
        (session_id,) = await session_row(self._database, "id", session)
        after = map(int, cursor.split("_")) if cursor else (-(2**62), 0)
        rows = await self._database.fetch(_UPCOMING_PAGE, session_id, *after, limit)
        return [read_stored(row["body"], Event, "a timer") for row in rows], next_cursor(rows, "cursor")
