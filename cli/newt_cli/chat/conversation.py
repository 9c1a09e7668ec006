"""Run a chat. One task follows the live feed and shows every turn, even one that a timer starts."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Iterable
from contextlib import aclosing
from itertools import groupby
from typing import Literal
from uuid import uuid4

from newt_cli.chat.attaching import attach
from newt_cli.chat.screen import ChatScreen
from newt_cli.options import Where
from newt_cli.remote import connect
from newt_cli.sessions.run import status_of
from newtapi import frames
from newtcore.codec import JsonObject, clean
from newtcore.errors import Invalid
from newtinfra.logs import printable
from newtkit.client import Accepted, ClientError, Frame, Session, Status

_HELP = "/file PATH, /history, /cancel, /yes, /no and /quit are commands. // starts a message with a slash."
_RECENT_ENTRIES = 12


async def chat(where: Where, agent: str, key: str, message: str | None, timeout: float) -> int:
    """Chat in the terminal until the input ends, and return the exit status."""
    async with connect(where, agent) as client:
        session = client.session(key)
        talk = _Chat(session, await status_of(session), ChatScreen(agent), timeout)
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(talk.follow())
            try:
                if message is not None:
                    return 0 if await talk.say(message) else 1
                if sys.stdin.isatty() and sys.stdout.isatty():
                    return await talk.converse()
                return await talk.run_script(_input_lines())
            finally:
                following.cancel()


def _input_lines() -> list[str]:
    try:
        return [line for line in sys.stdin.buffer.read().decode("utf-8-sig").split("\n") if line.strip()]
    except UnicodeDecodeError:
        raise Invalid("standard input is not UTF-8 text") from None


class _Chat:
    def __init__(self, session: Session, status: Status | None, screen: ChatScreen, timeout: float) -> None:
        self._session = session
        self._screen = screen
        self._timeout = timeout
        self._start = status.live_seq if status else None
        # This is the `seq` of the last history entry on the screen, or -1 if there is none.
        self._shown = status.history_entries - 1 if status else -1
        # This is true once a reply of the open turn has been shown from the live feed.
        self._streamed = False
        # The last error is kept so that an outage is shown once, and not at each retry.
        self._outage: str | None = None
        # This maps inbox ids to event ids, because newt chooses the event id of an answer to a question.
        self._inbox_ids: dict[int, str] = {}
        self._ends: asyncio.Queue[Frame] = asyncio.Queue()
        self._question: str | None = None  # This is the id of the question that was shown last.

    async def converse(self) -> int:
        # The import is late because readline may write to the terminal.
        from newt_cli.chat.input_line import InputLine

        self._screen.note("Ctrl-D ends the chat, and /help lists its commands.")
        if self._shown >= 0:
            recent = await self._session.history(after=max(self._shown - _RECENT_ENTRIES, -1))
            for _, entries in groupby(recent, lambda entry: entry.turn):
                self._screen.turn(list(entries), person=self._session.key)
        await self._show_questions()
        with InputLine(f"{printable(self._session.key)} > ") as prompt:
            self._screen.hide_prompt = prompt.hidden
            while (line := await prompt.ask()) not in (None, "/quit"):
                try:
                    if line:
                        await self._handle_line(line)
                except (ClientError, Invalid) as error:
                    self._screen.failure(str(error))
        return 0

    async def run_script(self, lines: Iterable[str]) -> int:
        for line in map(str.strip, lines):
            if line == "/quit":
                break
            if not await self._handle_line(line):
                return 1
        return 0

    async def say(self, text: str) -> bool:
        return await self._post_and_wait(self._session.send(clean(text), id=f"chat-{uuid4().hex}"))

    async def _send_file(self, arguments: str) -> Accepted:
        file_id, text = await attach(self._session, arguments)
        return await self._session.send(text, files=[file_id], id=f"chat-{uuid4().hex}")

    async def _handle_line(self, line: str) -> bool:
        if not line.startswith("/") or line.startswith("//"):
            return await self.say(line.removeprefix("/"))
        match line.split(maxsplit=1):
            case ["/history"]:
                await self._history()
            case ["/file", rest]:
                return await self._post_and_wait(self._send_file(rest))
            case ["/cancel"]:
                await self._session.cancel()
            case ["/yes", *fields]:
                return await self._answer("".join(fields) or "{}")
            case ["/no"]:
                return await self._answer(None)
            case _:
                self._screen.note(_HELP)
                return line == "/help"
        return True

    async def _answer(self, fields: str | None) -> bool:
        """Answer the question on the screen, or else the oldest. Decline it if `fields` is None."""
        approvals = await self._session.approvals()
        if not approvals:
            self._screen.failure("No tool is waiting for an answer.")
            return False
        if self._question not in (None, approvals[0].id):
            self._screen.failure("That question is no longer the next one, so nothing was answered.")
            await self._show_questions()
            return False
        answers: dict[str, JsonObject | Literal["decline"]] = {}
        try:
            for name, request in approvals[0].requests.items():
                answers[name] = "decline" if fields is None else _yes_to_all(request) | json.loads(fields)
        except (ValueError, TypeError):
            self._screen.failure('The fields must be a JSON object, as in /yes {"seat": "aisle"}')
            return False
        return await self._post_and_wait(self._session.answer(approvals[0].id, answers))

    async def _post_and_wait(self, posting: Awaitable[Accepted]) -> bool:
        """Post an event and wait until its turn is on the screen. Return whether it completed."""
        self._ends = asyncio.Queue()  # A new queue drops the turns that ended while nobody was waiting.
        self._inbox_ids.clear()
        self._outage = None
        try:
            with self._screen.waiting():
                async with asyncio.timeout(self._timeout):
                    inbox_id = (await posting).inbox_id
                    if (await self._session.status()).paused:
                        self._screen.failure("The session is paused. The message is held until it resumes.")
                        return False
                    while True:
                        end = await self._ends.get()
                        if end.will_retry or self._inbox_ids.get(inbox_id) in end.event_ids:
                            return end.type == "turn_completed"
        except TimeoutError:
            self._screen.failure(f"No answer in {self._timeout:g} s (--timeout). The turn may still go on.")
            return False

    async def follow(self) -> None:
        screen = self._screen
        async with aclosing(self._session.live(self._start)) as feed:
            async for frame in feed:
                match frame.typed:
                    case frames.Received(event_id, inbox_id):
                        self._inbox_ids[inbox_id] = event_id
                    case frames.TurnStarted() | frames.ToolFinished():
                        screen.doing("compacting history" if frame.compaction else "thinking")
                    case frames.ToolStarted() | frames.ToolProgress():
                        screen.doing(f"{frame.name} {frame.message or ''}")
                    case frames.TextDelta(text):
                        screen.write(text)
                    case frames.TextReset():
                        screen.discard()
                    case frames.Reply(text, via):
                        screen.discard()
                        screen.reply(text, via)
                        self._streamed = True
                    case frames.TurnCompleted(compaction=False) | frames.TurnFailed(compaction=False):
                        await self._ended(frame)

    async def _ended(self, frame: Frame) -> None:
        screen = self._screen
        screen.discard()
        if frame.will_retry and frame.code == "context_overflow":
            return  # newt compacts history and retries at once, so there is nothing to show.
        if not frame.will_retry:
            try:
                await self._show_turn(frame)
            except ClientError as error:
                screen.failure(f"The turn has ended, but cannot be shown: {error}")
        if frame.type == "turn_failed" and frame.error != self._outage:
            then = " newt keeps the message and will try again." if frame.will_retry else ""
            screen.failure(f"The turn failed: {str(frame.error).rstrip('.')}.{then}")
        self._outage = frame.error if frame.will_retry else None
        self._ends.put_nowait(frame)

    async def _show_turn(self, end: Frame) -> None:
        streamed, self._streamed = self._streamed, False
        entries = await self._session.history(after=self._shown)
        # A completed turn with no new entries means that the session was deleted and has begun again.
        if not entries and end.type == "turn_completed":
            entries = await self._session.history()
        kept = [entry for entry in entries if entry.turn == end.turn]
        self._shown = kept[-1].seq if kept else self._shown
        answered = self._screen.turn(kept, streamed)
        if not await self._show_questions() and not answered and end.type == "turn_completed":
            self._screen.note("The turn ended with no reply.")

    async def _show_questions(self) -> bool:
        approvals = await self._session.approvals() if await status_of(self._session) else []
        for approval in approvals[:1]:
            self._question = approval.id
            asks = "asks staff" if approval.approver == "staff" else "asks"
            for request in approval.requests.values():
                question = f"{approval.tool} {asks}: {request.get('message', '')} {request.get('url', '')}"
                self._screen.note(question.strip(), "yellow")
            self._screen.note("Answer with /yes or /no.")
        return bool(approvals)

    async def _history(self) -> None:
        entries = await self._session.history() if await status_of(self._session) else []
        self._screen.history([entry.entry for entry in entries])


def _yes_to_all(request: JsonObject) -> JsonObject:
    """Build an answer that says yes to each yes-or-no field that the form requires."""
    form = request.get("requestedSchema", {})
    fields = form.get("properties", {})
    return {name: True for name in form.get("required", ()) if fields.get(name, {}).get("type") == "boolean"}
