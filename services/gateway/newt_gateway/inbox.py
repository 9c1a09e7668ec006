"""Accept events into a session's inbox, and list, withdraw or retry those that wait there."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from newt_gateway.access import Browser
from newt_gateway.browsers import check_plain
from newt_gateway.feeds import Feeds
from newt_gateway.files import Files
from newt_gateway.names import (
    BROWSER_PREFIX,
    RESERVED_PREFIXES,
    SessionName,
    check_name,
    check_storable,
    check_tenant,
)
from newt_gateway.sessions import Sessions
from newt_gateway.store import Duplicate, InboxStore, KeptEvent, Posting, Stored
from newtapi.content import EventState
from newtapi.requests import EventsQuery, NewEvent
from newtapi.responses import Accepted, EventList, InboxEvent, Retried
from newtapi.timers import YEARS
from newtcore.errors import Invalid
from newtcore.session.events import Event
from newtinfra.bus.wakeups import Waker
from newtinfra.settings.agents import Agent

Accept = Callable[[Posting], Awaitable[Stored | Duplicate]]


@dataclass
class Inboxes:
    _store: InboxStore
    _accept: Accept  # This is the store's `accept`, which may be wrapped to record metrics.
    _sessions: Sessions
    _feeds: Feeds
    _waker: Waker
    _files: Files
    _agents: Mapping[str, Agent]

    async def post(self, session: SessionName, new: NewEvent, browser: Browser | None) -> Accepted:
        """Check an event from an application or a browser, and accept it."""
        check_name(new.id, "`id`")
        if not new.files:
            check_text(new.text)
        if browser:
            check_plain(new)
        elif new.id.startswith(RESERVED_PREFIXES):
            raise Invalid(f"`id` must not start with any of: {', '.join(RESERVED_PREFIXES)}")
        due = _in_utc(new.deliver_at) if new.deliver_at else None
        event_id = BROWSER_PREFIX + new.id if browser else new.id
        event = Event(event_id, new.text, new.kind, new.policy, new.priority, new.meta, due)
        if new.output_schema is not None:
            # The import is late because jsonschema is slow to load.
            from newtcore.schemas import check_schema

            await asyncio.to_thread(check_schema, new.output_schema, "`output_schema`")
            event = replace(event, output_schema=new.output_schema)
        check_tenant(new.tenant)
        # `only_in` ties the event to one session's id. Without it, if that session were deleted just now, the
        # event would create a new session, which would be live, lack the files, and refuse the browser's
        # token.
        only_in = browser.session_id if browser else None
        if new.rehearsal:
            only_in = await self._sessions.ensure(session, rehearsal=True)
        if new.files:
            only_in, files = await self._files.use(session, new.files, browser)
            event = replace(event, files=files)
        return await self.accept(session, event, only_in, tenant=new.tenant)

    async def accept(
        self, session: SessionName, event: Event, only_in: int | None = None, tenant: str | None = None
    ) -> Accepted:
        """Store the event, publish its `received` frame, and wake a runner if the session needs one."""
        policy = "queue" if event.deliver_at or event.needs_own_turn else event.policy
        # An event with the policy `collect` waits until no other has come for as long as `hold`.
        agent = self._agents.get(session.agent) if policy == "collect" else None
        hold = timedelta(seconds=agent.collect_seconds) if agent and agent.collect_seconds else None
        result = await self._accept(Posting(session, event, policy == "steer", hold, only_in, tenant))
        if isinstance(result, Duplicate):
            differs = _content(result.event) != _content(event)
            return Accepted(result.inbox_id, duplicate=True, conflict=differs)
        if result.created:
            await self._feeds.announce(session)
        await self._feeds.publish(result.session_id, result.received)
        if result.wakes:
            await self._waker.wake_one()
        return Accepted(result.inbox_id, duplicate=False)

    async def events(self, session: SessionName, query: EventsQuery) -> EventList:
        page = await self._store.events(session, query.state, query.cursor, query.limit)
        return EventList([_inbox_event(kept, query.state) for kept in page.items], page.next)

    async def withdraw(self, session: SessionName, event_id: str) -> None:
        check_storable(event_id, "the event's id")
        await self._store.withdraw(session, event_id)

    async def retry(self, session: SessionName, event_id: str) -> Retried:
        check_storable(event_id, "the event's id")
        await self._store.retry(session, event_id)
        return Retried(1)

    async def retry_all(self, agent: str) -> Retried:
        return Retried(await self._store.retry_all(agent))


def _inbox_event(kept: KeptEvent, state: EventState) -> InboxEvent:
    event = kept.event
    return InboxEvent(
        id=event.id,
        inbox_id=kept.inbox_id,
        state=state,
        received_at=kept.received_at,
        text=event.text,
        kind=event.kind,
        policy=event.policy,
        priority=event.priority,
        meta=event.meta,
        deliver_at=event.deliver_at,
        by_agent=event.by_agent,
        error=kept.error,
        taken=kept.taken,
        timer=event.timer.name if event.timer else None,
        files=event.files,
    )


def check_text(text: str) -> None:
    if not text or text.isspace():
        raise Invalid("`text` must not be blank")


def _content(event: Event) -> tuple[str, ...]:
    # Files are compared by id, since a turn may have corrected their stored types.
    return (event.text, *(file.id for file in event.files))


def _in_utc(moment: datetime) -> datetime:
    if moment.year not in YEARS:
        raise Invalid(f"`deliver_at` must be in the years {YEARS[0]} to {YEARS[-1]}")
    return moment.astimezone(UTC)
