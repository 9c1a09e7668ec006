"""Set, list and remove a session's named timers."""

from datetime import datetime
from typing import Protocol

from newt_gateway.names import SessionName, check_name
from newt_gateway.sessions import Sessions
from newtapi.timers import Timer, TimerList, TimerRequest, TimersQuery
from newtcore.session.events import Arrival, Event
from newtcore.session.timers import TimerChange, first_occurrence, keeping_due


class TimerStore(Protocol):
    async def now(self) -> datetime:
        """Read the clock by which timers fire."""

    async def change(self, session: SessionName, change: TimerChange, /) -> Event | None:
        """Apply the change, and return the timer's next occurrence, if any. It may raise `InboxFull`."""

    async def due(self, session: SessionName, name: str) -> list[Arrival]:
        """Return the timer's next occurrence if its time has come, and otherwise nothing."""

    async def upcoming(self, session: SessionName, cursor: str, limit: int) -> tuple[list[Event], str | None]:
        """Return a page of the timers' next occurrences, soonest first, and the next page's cursor."""


class Timers:
    def __init__(self, store: TimerStore, sessions: Sessions) -> None:
        self._store = store
        self._sessions = sessions

    async def set(self, session: SessionName, name: str, new: TimerRequest) -> Timer:
        check_name(name, "the timer's name")
        first = first_occurrence(name, new, now := await self._store.now())
        await self._sessions.ensure(session, new.rehearsal)
        due = await self._store.due(session, name) if new.cron else []
        for change in keeping_due([TimerChange(name, first)], due, now):
            stored = await self._store.change(session, change)
        return _shown(first, stored.deliver_at if stored else None)

    async def remove(self, session: SessionName, name: str) -> None:
        check_name(name, "the timer's name")
        await self._store.change(session, TimerChange(name, None))

    async def upcoming(self, session: SessionName, query: TimersQuery) -> TimerList:
        events, cursor = await self._store.upcoming(session, query.cursor, query.limit)
        return TimerList([_shown(event, event.deliver_at) for event in events], cursor)


def _shown(event: Event, next_at: datetime | None) -> Timer:
    rule = event.timer
    assert rule is not None
    return Timer(
        rule.name,
        event.text,
        next_at,
        rule.cron,
        rule.timezone,
        event.meta,
        rule.expires_seconds,
        event.by_agent,
    )
