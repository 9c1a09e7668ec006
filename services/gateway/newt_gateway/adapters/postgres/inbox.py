"""Implement `InboxStore` on Postgres."""

from collections.abc import Sequence
from contextlib import suppress

from asyncpg import Record

from newt_gateway.adapters.postgres.calls import change, session_row
from newt_gateway.adapters.postgres.pages import next_cursor, page_of
from newt_gateway.adapters.postgres.readable import check_readable
from newt_gateway.errors import InboxFull, NotFound, no_session, other_tenant
from newt_gateway.names import SessionName
from newt_gateway.store import MOST_HOLDS, Duplicate, KeptEvent, Listed, Posting, Progress, Stored
from newtapi.content import EventState
from newtapi.frames import Received, write_frame
from newtcore.codec import encode
from newtcore.ports.live import Frames
from newtcore.session.events import Event
from newtcore.storage import read_stored
from newtinfra.postgres.batch import GroupCommit, Skipped
from newtinfra.postgres.database import Database

_ACCEPT = "SELECT * FROM accept_events($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)"

_STATE = """
SELECT CASE WHEN e.state = 'open' AND s.paused AND NOT turn_open(s) THEN 'held' ELSE e.state END
FROM events e JOIN sessions s ON s.id = e.session_id WHERE e.session_id = $1 AND e.id = $2
"""

_LAST_OPEN = """
SELECT id FROM events WHERE session_id = $1 AND state = 'open' AND starts_with(id, $2)
ORDER BY inbox_id DESC LIMIT 1
"""

_EVENTS = """
SELECT inbox_id, received_at, error, body FROM events
WHERE session_id = $1 AND state = '{state}' AND shown_state(state, deliver_at) = $2 AND inbox_id > $3
  AND NOT (starts_with(id, 'newt/expiry/') AND $2 = 'scheduled')  -- the approvals' list shows these
"""
_EVENTS_PAGE = page_of(_EVENTS, order="inbox_id", limit="$4", size="octet_length(body)")

_WITH_DEAD_EVENTS = """
SELECT id, key FROM sessions
WHERE agent = $1 AND id > $2
  AND id IN (SELECT session_id FROM events WHERE state = 'dead' AND session_id > $2)
ORDER BY id LIMIT 500
"""


class PostgresInbox:
    def __init__(self, database: Database, room: int) -> None:
        self._database = database
        self._room = room
        self._accepts = GroupCommit(self._accept_all)

    async def accept(self, posting: Posting) -> Stored | Duplicate:
        session, event, steers, hold, only_in, tenant = posting
        body, interactive = encode(event), event.priority == "interactive"
        frame = _around_inbox_id(Received(event.id, inbox_id=0))
        item = (
            *session,
            only_in,
            event.id,
            steers,
            event.needs_own_turn,
            interactive,
            event.deliver_at,
            hold,
            body,
            *frame,
            tenant,
        )
        # No row comes back if the session was deleted just now. The next try then creates a new session.
        while (row := await self._accepts.submit(item, session, len(body))) is None:
            if only_in is not None:
                raise no_session()
        _, outcome, session_id, created, inbox_id, seq, data, wakes = row
        if outcome == "stored":
            return Stored(inbox_id, session_id, created, Frames(seq, (data,)), wakes)
        if outcome == "duplicate":
            return Duplicate(inbox_id, read_stored(data, Event, "an event"))
        if outcome == "other_tenant":
            raise other_tenant()
        raise InboxFull(f"the session already has {self._room} {outcome} events (limits.pending_events)")

    async def _accept_all(self, items: Sequence[tuple[object, ...]]) -> list[Record | Skipped | None]:
        rows = await self._database.fetch(_ACCEPT, *zip(*items, strict=True), self._room, MOST_HOLDS)
        by_item: dict[int, Record | Skipped] = {
            row[0]: Skipped.LOCKED if row["outcome"] == "locked" else row for row in rows
        }
        return [by_item.get(item + 1) for item in range(len(items))]

    async def state(self, session_id: int, event_id: str) -> Progress | None:
        state: Progress | None = await self._database.fetchval(_STATE, session_id, event_id)
        return state

    async def last_open(self, session_id: int, prefix: str) -> str | None:
        event_id: str | None = await self._database.fetchval(_LAST_OPEN, session_id, prefix)
        return event_id

    async def events(
        self, session: SessionName, state: EventState, after: int, limit: int
    ) -> Listed[KeptEvent]:
        session_id, taken = await session_row(self._database, "id, taken", session)
        # The state is a literal, so that a prepared plan can use the state's partial index.
        statement = _EVENTS_PAGE.format(state="dead" if state == "dead" else "open")
        rows = await self._database.fetch(statement, session_id, state, after, limit)
        kept = [
            KeptEvent(row[0], row[1], row[2], read_stored(row[3], Event, "an event"), row[0] in taken)
            for row in rows
        ]
        return Listed(kept, next_cursor(rows, "inbox_id"))

    async def withdraw(self, session: SessionName, event_id: str) -> None:
        await change(self._database, "withdraw_event", session, event_id)

    async def retry(self, session: SessionName, event_id: str) -> None:
        await change(self._database, "retry_events", session, event_id)

    async def retry_all(self, agent: str) -> int:
        """Retry the events one session at a time, so that no lock is held for long."""
        retried = after = 0
        while rows := await self._database.fetch(_WITH_DEAD_EVENTS, agent, after):
            for row in rows:
                # The session may have been deleted, or its events retried, meanwhile.
                with suppress(NotFound):
                    done = await change(self._database, "retry_events", SessionName(agent, row["key"]), None)
                    retried += done["retried"]
            after = rows[-1]["id"]
        return retried

    async def file(self, session: SessionName, inbox_ids: Sequence[int], block: bytes) -> bool:
        await check_readable(self._database, session)
        (outcome,) = await change(self._database, "file_held_events", session, inbox_ids, block)
        return bool(outcome == "done")

    async def record(self, session: SessionName, receipt: Event, block: bytes) -> Event | None:
        await check_readable(self._database, session)
        _, earlier = await change(
            self._database, "record_message", session, receipt.id, encode(receipt), block
        )
        return read_stored(earlier, Event, "an event") if earlier else None


def _around_inbox_id(frame: Received) -> tuple[bytes, bytes]:
    """Split the frame's JSON where Postgres will insert the inbox id.

    The event's own id cannot contain the separator, since JSON escapes its quotes.
    """
    head, name, tail = write_frame(frame).partition(b'"inbox_id":')
    return head + name, tail.removeprefix(b"0")
