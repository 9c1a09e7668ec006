"""A member of staff takes a conversation over from the agent, and hands it back."""

from datetime import UTC, datetime

from newt_gateway.inbox import check_text
from newt_gateway.names import MESSAGE_PREFIX, SessionName, check_name
from newt_gateway.sessions import Sessions
from newt_gateway.store import InboxStore, KeptEvent, SessionStore
from newtapi.content import Text
from newtapi.requests import MAX_PAGE, NewMessage, Pause, Resume
from newtapi.responses import Recorded, Status
from newtcore.prompt.layers import write_block
from newtcore.prompt.messages import Message, Origin
from newtcore.session.events import Event
from newtcore.session.questions import ANSWER_PREFIX
from newtcore.turn.files import with_markers


class Takeover:
    """`pause` and `record` create a missing session, since staff may arrive before its first event."""

    def __init__(self, store: SessionStore, inbox: InboxStore, sessions: Sessions) -> None:
        self._store = store
        self._inbox = inbox
        self._sessions = sessions

    async def pause(self, session: SessionName, how: Pause) -> Status:
        await self._sessions.ensure(session, how.rehearsal)
        await self._store.set_paused(session, True)
        return await self._sessions.status(session)

    async def resume(self, session: SessionName, how: Resume) -> Status:
        if how.file_held:
            await self._file_held(session)
        await self._store.set_paused(session, False)
        return await self._sessions.status(session)

    async def record(self, session: SessionName, new: NewMessage) -> Recorded:
        check_name(new.id, "`id`")
        check_text(new.text)
        if new.by is not None:
            check_name(new.by, "`by`")
        session_id = await self._sessions.ensure(session, new.rehearsal)
        receipt = Event(MESSAGE_PREFIX + new.id, new.text)
        # A repeated request moves no events to history, since any event that is held now came after the
        # message.
        if new.file_held and not await self._inbox.state(session_id, receipt.id):
            await self._file_held(session)
        origin = Origin(new.id, datetime.now(UTC), by=new.by)
        block = write_block([Message(new.role, (Text(new.text),), origin)])
        earlier = await self._inbox.record(session, receipt, block)
        return Recorded(duplicate=earlier is not None, conflict=bool(earlier and earlier.text != new.text))

    async def _file_held(self, session: SessionName) -> None:
        cursor: int | None = 0
        while cursor is not None and (await self._sessions.status(session)).paused:
            page = await self._inbox.events(session, "pending", cursor, MAX_PAGE)
            held = [kept for kept in page.items if _can_be_filed(kept.event)]
            block = write_block(map(_as_message, held))
            if not held or await self._inbox.file(session, [kept.inbox_id for kept in held], block):
                cursor = page.next


def _can_be_filed(event: Event) -> bool:
    """Return whether the event can move to history unanswered. A timer or an approval needs a turn."""
    return event.deliver_at is None and not event.id.startswith(ANSWER_PREFIX)


def _as_message(kept: KeptEvent) -> Message:
    event = kept.event
    origin = Origin(event.id, kept.received_at, event.kind, files=event.files)
    return with_markers(Message("user", (Text(event.text),), origin), {})
