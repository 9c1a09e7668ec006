"""Post one message from a chat window, and stream the agent's answer to it.

The live feed gives the answer as it is written, and history then fills in whatever the feed missed. So the
same code handles an agent without `live_stream`, a repeated message, and a reader that missed frames.

An answer is the agent's replies after the message, until the turn ends or takes a later message of the same
chat. Any further replies belong to the later message, so a window that streams both answers shows no reply
twice.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from hashlib import sha256

from msgspec.structs import replace

from newt_gateway.access import Browser
from newt_gateway.approvals import OpenApprovals
from newt_gateway.chat_stream import ChatRequest, Writer
from newt_gateway.errors import Conflict, NotFound
from newt_gateway.feeds import Feeds
from newt_gateway.inbox import Inboxes
from newt_gateway.names import BROWSER_PREFIX, SessionName, check_storable
from newt_gateway.sessions import Sessions
from newt_gateway.store import InboxStore, SessionStore
from newtapi import frames
from newtapi.requests import NewEvent
from newtcore.codec import JsonObject, encode
from newtcore.errors import Unavailable
from newtcore.prompt.layers import read_block
from newtcore.prompt.messages import replies_in

Chunks = AsyncGenerator[list[JsonObject], None]  # An empty batch asks the adapter to send a keep-alive.

_RECENT_TURNS = 20


class _Answer:
    """This builds the answer to one event from the frames of the live feed."""

    def __init__(self, event_id: str, chat_prefix: str) -> None:
        self.event_id = event_id
        self.chat_prefix = chat_prefix
        self.writer = Writer()
        self.replies = 0  # This counts the replies written so far in the turn that has the event.
        self.over = False
        self.overtaken = False  # This is true if a later message of the same chat joined the turn.
        self.code: str | None = None
        self._turn: str | None = None

    def receive(self, frame: frames.Frame) -> None:
        mine = self.event_id
        match frame:
            case frames.TurnCompleted(event_ids=ids) if mine in ids:
                self.over = True
            case frames.TurnFailed(event_ids=ids, will_retry=False) if mine in ids:
                self.over, self.code = True, frame.code
            case frames.TurnFailed(event_ids=ids) if mine in ids:
                self.writer.reset()
                self.writer.status("retrying")
            case frames.TurnStarted(event_ids=ids) | frames.TurnSteered(event_ids=ids) if mine in ids:
                self._turn, self.replies = frame.turn, 0
                self._joined(ids[ids.index(mine) + 1 :])
            case _ if frame.turn != self._turn:
                pass
            case frames.TurnSteered(event_ids=ids):
                self._joined(ids)
            case frames.TextDelta(text):
                self.writer.delta(text)
            case frames.TextReset():
                self.writer.reset()
            case frames.Reply(text):
                self.replies += 1
                self.writer.reply(text)

    def _joined(self, later: tuple[str, ...]) -> None:
        if any(event_id.startswith(self.chat_prefix) for event_id in later):
            self._turn = None


@dataclass
class Chats:
    _store: SessionStore
    _events: InboxStore
    _sessions: Sessions
    _inbox: Inboxes
    _approvals: OpenApprovals
    _feeds: Feeds

    async def send(
        self, session: SessionName, request: ChatRequest, files: tuple[str, ...], browser: Browser | None
    ) -> Chunks:
        """Post a message and stream its answer. A repeat gets the same answer, or retries a dead event."""
        message_id, text = request.said()
        # Read the feed's position before posting, so that no frame is missed.
        head = (await self._store.heads([session])).get(session)
        event_id = f"chat/{request.id}/{message_id}"
        event = NewEvent(event_id, text, files=files, rehearsal=request.rehearsal)
        accepted = await self._inbox.post(session, event, browser)
        # The message was edited. History only grows, so the edit is posted as a new message.
        if accepted.conflict:
            event_id = f"chat/{request.id}/{sha256(encode([message_id, text, *files])).hexdigest()[:16]}"
            accepted = await self._inbox.post(session, replace(event, id=event_id), browser)
        if browser:
            event_id = BROWSER_PREFIX + event_id
        if accepted.duplicate:
            with suppress(Conflict):
                await self._events.retry(session, event_id)
        session_id = (
            browser.session_id if browser else (head or await self._sessions.head(session)).session_id
        )
        answer = _Answer(event_id, _chat_prefix(request.id, browser))
        return self._follow(session, session_id, head.live_seq if head else 0, answer)

    async def resume(self, session: SessionName, chat_id: str, browser: Browser | None) -> Chunks | None:
        """Stream the answer to the chat's last message, or return None if that has been answered."""
        check_storable(chat_id, "the chat's id")
        prefix = _chat_prefix(chat_id, browser)
        with suppress(NotFound):
            head = await self._sessions.head(session, browser)
            if event_id := await self._events.last_open(head.session_id, prefix):
                return self._follow(session, head.session_id, head.live_seq, _Answer(event_id, prefix))
        return None

    async def _follow(self, session: SessionName, session_id: int, cursor: int, answer: _Answer) -> Chunks:
        writer, first = answer.writer, True
        try:
            async with aclosing(self._feeds.follow(session, cursor, session_id)) as batches:
                async for batch in batches:
                    for _, line in batch:
                        if not answer.over:
                            answer.receive(frames.read_frame(line))
                    # No frame will come if the event is held, was moved to history, was withdrawn, or was
                    # answered long ago. So ask the store.
                    if not answer.over and (first or not batch):
                        with suppress(Unavailable):
                            await self._check_event(session, session_id, answer)
                    if answer.over:
                        await self._complete(session, session_id, answer)
                        break
                    if (chunks := writer.take()) or not batch:
                        yield chunks
                    first = False
                else:
                    answer.code = "disconnected"
        except (Unavailable, NotFound):
            answer.code = "disconnected"
        writer.end(answer.code)
        yield writer.take()

    async def _check_event(self, session: SessionName, session_id: int, answer: _Answer) -> None:
        state = await self._events.state(session_id, answer.event_id)
        answer.over = state != "open"
        if state == "held":
            answer.writer.status("held")
        elif state is None:
            answer.code = "cancelled"
        elif answer.over:
            turns = (await self._store.turns(session, None, _RECENT_TURNS)).items
            answer.code = next((turn.code for turn in turns if answer.event_id in turn.event_ids), None)

    async def _complete(self, session: SessionName, session_id: int, answer: _Answer) -> None:
        if await self._events.state(session_id, answer.event_id) == "consumed":
            for text in (await self._replies(session_id, answer))[answer.replies :]:
                answer.writer.reply(text)
            if not answer.overtaken:
                for approval in await self._approvals.for_person(session):
                    answer.writer.approval(approval)

    async def _replies(self, session_id: int, answer: _Answer) -> list[str]:
        before = None
        while blocks := await self._store.blocks_before(session_id, before):
            for block in blocks:
                replies: list[str] | None = None
                for message in read_block(block.body):
                    event_id = message.origin.id if message.origin else ""
                    if event_id == answer.event_id:
                        replies = []
                    elif replies is not None and event_id.startswith(answer.chat_prefix):
                        answer.overtaken = True
                        break
                    elif replies is not None:
                        replies += [reply.text for reply in replies_in(message)]
                if replies is not None:
                    return replies
            before = blocks[-1].number
        return []


def _chat_prefix(chat_id: str, browser: Browser | None) -> str:
    return f"{BROWSER_PREFIX if browser else ''}chat/{chat_id}/"
