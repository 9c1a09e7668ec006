"""How the demo looks. Text from outside goes through `_plain`, so it is never markup or a control code."""

import json
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from urllib.parse import urlsplit

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from newtcore import messages
from newtinfra.logs import printable
from newtinfra.settings.routes import Route
from newtkit.client import Frame, HistoryEntry

_WIDEST = 100
_JOINERS = ("\u200c", "\u200d")  # invisible, but part of emoji and of some scripts' spelling


def _plain(text: str, style: str = "") -> Text:
    kept = ("\n", "\t", "\u00a0", "\u202f", *_JOINERS)
    return Text("".join(each if each in kept else printable(each) for each in text), style)


def _count(number: int | None, noun: str) -> str:
    return f"{number or 0:,} {noun}{'' if number == 1 else 's'}"


def _columns(*widths: int) -> Table:
    """Columns of these widths, then one that takes the rest."""
    table = Table.grid(padding=(0, 2))
    for width in widths:
        table.add_column(width=width, no_wrap=True)
    table.add_column(overflow="fold")
    return table


class Screen:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._console.width = min(self._console.width, _WIDEST)
        self.aside: Callable[[], AbstractContextManager[None]] = nullcontext

    def title(self, route: Route | None) -> None:
        self._print(
            Text.assemble(("newt", "bold green"), "  one long-lived agent per customer"), above=1, left=0
        )
        if route is None:
            model = Text.assemble(
                ("A scripted model answers, with no API key.", "yellow"),
                ("\nFor a real one: ANTHROPIC_API_KEY, OPENAI_API_KEY or --base-url.", "dim"),
            )
        else:
            key = f"the key in {route.key_env}" if route.key_env else "no key"
            model = _plain(
                f"{route.model} at {urlsplit(route.base_url).netloc}, {route.protocol}, with {key}"
            )
        self._fact("model", model, above=1)

    def waiting(self, what: str) -> AbstractContextManager[object]:
        return self._console.status(Text(what, "dim")) if self._console.is_terminal else nullcontext()

    def running(self, newt_url: str, app_url: str) -> None:
        self._fact("newt", Text.assemble(newt_url, ("  on embedded Postgres, erased at the end", "dim")))
        self._fact("app", Text.assemble(app_url, ("  a personal assistant", "dim")))

    def heading(self, title: str, remark: str = "") -> None:
        self._print(Text.assemble((title, "bold"), (f"  {remark}" if remark else "", "dim")), above=1, left=0)

    def note(self, text: str) -> None:
        self._print(_plain(text, "dim"))

    def suggest(self, lines: Iterable[str]) -> None:
        self._fact("try", Text("\n".join(lines), "cyan"))

    def failure(self, reason: str) -> None:
        with self.aside():
            Console(stderr=True).print(_plain(reason, "bold red"), soft_wrap=True)

    def bubble(self, speaker: str, text: str) -> None:
        colour = "green" if speaker == "assistant" else "cyan"
        self._print(Panel.fit(_plain(text), title=Text(speaker), title_align="left", border_style=colour))

    def frame(self, frame: Frame) -> None:
        colour, detail = _describe(frame)
        row = _columns(3, 18)
        row.add_row(Text(f"{frame.seq or '':>3}", "dim"), _plain(frame.type, colour), detail)
        self._print(row, left=0)

    def history(self, entries: Iterable[HistoryEntry]) -> None:
        table = _columns(6)
        for entry in entries:
            for part in entry.entry.parts:
                match part:
                    case messages.Text(text) if entry.entry.role == "user":
                        table.add_row(Text("event", "cyan"), _plain(text))
                    case messages.Text(text):
                        table.add_row(Text("text", "green"), _plain(text))
                    case messages.ToolCall(_, name, arguments):
                        shown = _plain(json.dumps(arguments, ensure_ascii=False))
                        table.add_row(
                            Text("call", "magenta"), Text.assemble(_plain(name, "bold"), " ", shown)
                        )
                    case messages.ToolResult(_, content, is_error):
                        table.add_row(Text("result", "red" if is_error else "dim"), _plain(content, "dim"))
        self._print(table)

    def _fact(self, name: str, value: Text, above: int = 0) -> None:
        row = _columns(5)
        row.add_row(Text(name, "dim"), value)
        self._print(row, above=above)

    def _print(self, what: RenderableType, above: int = 0, left: int = 2) -> None:
        with self.aside():
            self._console.line(above)
            self._console.print(Padding(what, (0, 0, 0, left), expand=False))


def _describe(frame: Frame) -> tuple[str, Text]:
    name = _plain(frame.name or "", "bold")
    match frame.type:
        case "received":
            return "cyan", _plain(f"event {frame.event_id}", "dim")
        case "turn_started":
            events = _count(frame.data.get("events"), "event")
            return "blue", Text("compaction" if frame.compaction else events, "dim")
        case "tool_progress":
            return "yellow", Text.assemble(name, "  ", _plain(frame.message or ""))
        case "tool_finished":
            outcome = "not done" if frame.is_error else f"{frame.duration_ms or 0} ms"
            return "magenta", Text.assemble(name, (f"  {outcome}", "dim"))
        case "turn_completed":
            tokens = frame.usage.input_tokens + frame.usage.output_tokens if frame.usage else 0
            facts = (
                _count(frame.model_calls, "model call"),
                _count(tokens, "token"),
                f"{frame.duration_ms} ms",
            )
            return "green", Text(", ".join(facts))
        case "turn_failed":
            return "red", _plain(frame.code or "")
        case "approval_requested":
            return "yellow", name
        case _:
            return "magenta", name
