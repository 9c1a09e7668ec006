"""Play the demo: it shows one sample turn, and then starts a chat if there is a terminal."""

import asyncio
import logging
import signal
import sys
from contextlib import AsyncExitStack, aclosing
from itertools import count

import uvloop

from newt_assistant.agent import sent_to
from newt_assistant.plays import SUGGESTIONS
from newt_cli.chat.attaching import attach
from newt_cli.chat.input_line import InputLine
from newt_cli.demo.screen import Screen
from newt_cli.demo.stage import PERSON, Stage, open_stage
from newtcore.errors import Invalid
from newtinfra.logs import configure_logging
from newtinfra.settings.routes import Route
from newtkit.client import ClientError, Frame

SAMPLE = "Add a task: call the bank."


def run_show(route: Route | None, timeout: float) -> int:
    """Run the demo, and return the exit status."""
    # The live feed already shows why a turn fails, so warnings would only repeat it.
    configure_logging(logging.ERROR)
    return uvloop.run(_run(Screen(), route, timeout))


async def _run(screen: Screen, route: Route | None, timeout: float) -> int:
    task, stopping, show = asyncio.current_task(), False, None

    def stop() -> None:
        nonlocal stopping
        # A signal must not cancel the shutdown, or the demo would exit before Postgres has stopped.
        if task and not stopping:
            stopping = True
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    screen.title(route)
    try:
        async with AsyncExitStack() as stack:
            with screen.waiting("Starting the app, newt and Postgres"):
                stage = await stack.enter_async_context(open_stage(route))
            screen.running(stage.newt_url, stage.app_url)
            show = _Show(screen, stage, timeout)
            try:
                return await show.perform()
            finally:
                stopping = True
    except asyncio.CancelledError:
        # Ctrl-C is an ordinary way to end the chat.
        return 0 if show and show.chatting else 130


class _Show:
    def __init__(self, screen: Screen, stage: Stage, timeout: float) -> None:
        self.chatting = False
        self._screen = screen
        self._stage = stage
        self._timeout = timeout
        self._event_ids = (f"m{number}" for number in count(1))
        self._ends: asyncio.Queue[Frame] = asyncio.Queue()
        self._last_delivered = 0

    async def perform(self) -> int:
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(self._follow())
            succeeded = await self._sample()
            if succeeded and sys.stdin.isatty() and sys.stdout.isatty():
                await self._chat()
            following.cancel()
        return 0 if succeeded else 1

    async def _sample(self) -> bool:
        screen = self._screen
        screen.heading("The person writes")
        screen.bubble(PERSON, SAMPLE)
        screen.heading("Live feed")
        if not await self._say(SAMPLE):
            return False
        screen.heading("Message sent", "stored in one transaction with its idempotency key")
        if not await self._deliver():
            screen.note("The model ended its turn without calling send_message.")
        await self._history()
        return True

    async def _chat(self) -> None:
        self.chatting = True
        self._screen.heading("Chat", "/file PATH sends a photo, /history shows what is kept, Ctrl-D ends it")
        self._screen.suggest(SUGGESTIONS)
        with InputLine(f"{PERSON} > ") as prompt:
            self._screen.hide_prompt = prompt.hidden
            while (line := await prompt.ask()) not in (None, "/quit"):
                if line == "/history":
                    await self._history()
                elif line:
                    await self._say(line)

    async def _say(self, text: str) -> bool:
        """Send a message and wait until its turn is on the screen. Return whether it completed."""
        event_id = next(self._event_ids)
        self._ends = asyncio.Queue()  # A new queue drops the turns that ended while nobody was waiting.
        try:
            async with asyncio.timeout(self._timeout):
                files = []
                if text.startswith("/file "):
                    file_id, text = await attach(self._stage.session, text.removeprefix("/file "))
                    files.append(file_id)
                await self._stage.session.send(text, files=files, id=event_id)
                end = await self._ends.get()
                while end.type == "turn_completed" and event_id not in end.event_ids:
                    end = await self._ends.get()
        except TimeoutError:
            self._screen.failure(f"The turn did not end in {self._timeout:g} s. --timeout gives it longer.")
            return False
        except (ClientError, Invalid) as error:
            self._screen.failure(str(error))
            return False
        return end.type == "turn_completed"

    async def _follow(self) -> None:
        """Show every turn, even one that a reminder starts while the person is typing."""
        async with aclosing(self._stage.session.live()) as frames:
            async for frame in frames:
                self._screen.frame(frame)
                if frame.type not in ("turn_completed", "turn_failed") or frame.compaction:
                    continue
                if self.chatting:
                    await self._deliver()
                if frame.type == "turn_failed":
                    retry = " newt will try again." if frame.will_retry and self.chatting else ""
                    self._screen.failure(f"The turn failed: {str(frame.error).rstrip('.')}.{retry}")
                self._ends.put_nowait(frame)

    async def _deliver(self) -> bool:
        messages = await asyncio.to_thread(sent_to, self._stage.store, PERSON, self._last_delivered)
        for number, text in messages:
            self._screen.bubble("assistant", text)
            self._last_delivered = number
        return bool(messages)

    async def _history(self) -> None:
        self._screen.heading("History kept", "what the agent did stays, and what it read is dropped")
        self._screen.history(await self._stage.session.history())
