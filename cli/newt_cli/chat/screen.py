"""Draw a chat in the terminal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from newt_cli.terminal import call_text, console, one_line, plain, say, transcript
from newtapi import content
from newtapi.responses import HistoryEntry
from newtkit.client import Message

_PREVIEW_LINES = 12


class ChatScreen:
    def __init__(self, agent: str) -> None:
        self.hide_prompt: Callable[[], AbstractContextManager[None]] = nullcontext
        self._agent = agent
        self._console = console()
        self._spinner = Spinner("dots", style="dim")
        self._draft: list[str] = []

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Show what the turn is doing and the text that is being written, and erase both at the end."""
        self.doing("waiting for newt")
        live = Live(
            console=self._console, transient=True, get_renderable=self._preview, refresh_per_second=12
        )
        with live if self._console.is_terminal else nullcontext():
            yield

    def doing(self, what: str) -> None:
        self._spinner.update(text=one_line(what, "dim"))

    def write(self, delta: str) -> None:
        self._draft.append(delta)

    def discard(self) -> None:
        self._draft = []

    def reply(self, text: str, via: str) -> None:
        tool = one_line("" if via == "text" else f" ({via})", "dim")
        self._print(
            Text.assemble(one_line(self._agent, "bold green"), tool, (" > ", "green"), plain(text.strip()))
        )

    def turn(self, kept: Sequence[HistoryEntry], streamed: bool = False, person: str | None = None) -> bool:
        """Show what the agent did in a turn, and return whether it replied.

        If `person` is given, the turn's events are shown too, under that name.
        """
        parts = (part for entry in kept for part in entry.entry.parts)
        results = {part.call_id: part for part in parts if isinstance(part, content.ToolResult)}
        for entry in kept:
            message, ways = entry.entry, {reply.via for reply in entry.replies}
            if message.role == "user":
                if person and message.text:
                    self._print(Text.assemble(one_line(f"{person} > "), plain(message.text.strip())))
                continue
            # This text was not sent to the person, so it is shown as a note.
            if message.text and "text" not in ways:
                self._print(Text.assemble("  ", plain(message.text.strip()), style="dim italic"))
            for call in (part for part in message.parts if isinstance(part, content.ToolCall)):
                if (result := results.get(call.id)) and (result.is_error or call.name not in ways):
                    line = Text.assemble("  ", call_text(call), " → ", one_line(result.content), style="dim")
                    self._print(line, clipped=True)
            for reply in () if streamed else entry.replies:
                self.reply(reply.text, reply.via)
        return any(entry.replies for entry in kept)

    def history(self, kept: Sequence[Message]) -> None:
        with self.hide_prompt():
            self._console.print(transcript(kept) if kept else Text("  Nothing yet.", "dim"))

    def note(self, text: str, style: str = "dim") -> None:
        self._print(one_line(f"  {text}", style))

    def failure(self, text: str) -> None:
        if self._console.is_terminal:
            self.note(text, "red")
        else:
            say(one_line(text), stderr=True)

    def _print(self, text: Text, clipped: bool = False) -> None:
        """Print the text with its later lines indented, so that none looks like another speaker's line."""
        screen = self._console
        if not screen.is_terminal:
            lines = text.split(allow_blank=True)
        elif clipped:
            lines = text.wrap(screen, screen.width, no_wrap=True, overflow="ellipsis")
        else:
            lines = text.wrap(screen, screen.width - 2)
        with self.hide_prompt():
            screen.print(Text("\n  ").join(lines), soft_wrap=True)

    def _preview(self) -> RenderableType:
        width = self._console.width
        tail = "".join(self._draft)[-width * _PREVIEW_LINES :]
        lines = list(plain(tail).wrap(self._console, width)) if tail else []
        return Group(*lines[-_PREVIEW_LINES:], self._spinner)
