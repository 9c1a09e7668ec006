"""Draw the demo in the terminal."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from urllib.parse import urlsplit

from rich.console import RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.text import Text

from newt_cli.sessions.frames import describe
from newt_cli.terminal import columns, console, plain, transcript
from newtinfra.settings.routes import Route
from newtkit.client import Frame, HistoryEntry

_WIDEST = 100


class Screen:
    def __init__(self) -> None:
        self._console = console()
        self._console.width = min(self._console.width, _WIDEST)
        self.hide_prompt: Callable[[], AbstractContextManager[None]] = nullcontext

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
            model = plain(f"{route.model} at {urlsplit(route.base_url).netloc}, {route.protocol}, with {key}")
        self._fact("model", model, above=1)

    def waiting(self, what: str) -> AbstractContextManager[object]:
        return self._console.status(Text(what, "dim")) if self._console.is_terminal else nullcontext()

    def running(self, newt_url: str, app_url: str) -> None:
        self._fact("newt", Text.assemble(newt_url, ("  on embedded Postgres, erased at the end", "dim")))
        self._fact("app", Text.assemble(app_url, ("  a personal assistant", "dim")))

    def heading(self, title: str, remark: str = "") -> None:
        self._print(Text.assemble((title, "bold"), (f"  {remark}" if remark else "", "dim")), above=1, left=0)

    def note(self, text: str) -> None:
        self._print(plain(text, "dim"))

    def suggest(self, lines: Iterable[str]) -> None:
        self._fact("try", Text("\n".join(lines), "cyan"))

    def failure(self, reason: str) -> None:
        with self.hide_prompt():
            console(stderr=True).print(plain(reason, "bold red"), soft_wrap=True)

    def bubble(self, speaker: str, text: str) -> None:
        colour = "green" if speaker == "assistant" else "cyan"
        self._print(Panel.fit(plain(text), title=Text(speaker), title_align="left", border_style=colour))

    def frame(self, frame: Frame) -> None:
        colour, detail = describe(frame)
        row = columns(3, 18)
        row.add_row(Text(f"{frame.seq or '':>3}", "dim"), plain(frame.type, colour), detail)
        self._print(row, left=0)

    def history(self, entries: Iterable[HistoryEntry]) -> None:
        self._print(transcript(entry.entry for entry in entries))

    def _fact(self, name: str, value: Text, above: int = 0) -> None:
        row = columns(5)
        row.add_row(Text(name, "dim"), value)
        self._print(row, above=above)

    def _print(self, what: RenderableType, above: int = 0, left: int = 2) -> None:
        with self.hide_prompt():
            self._console.line(above)
            self._console.print(Padding(what, (0, 0, 0, left), expand=False))
