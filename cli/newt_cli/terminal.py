"""Print for people and scripts. `plain` keeps outside text from acting as markup or as a control code."""

import json
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import zip_longest

import msgspec
from rich.cells import cell_len
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Column, Table
from rich.text import Text

from newtapi import content
from newtinfra.logs import printable
from newtkit.client import Message

# These characters are not escaped. The last two are invisible, but emoji and some scripts need them.
_KEPT = ("\n", "\t", "\u00a0", "\u202f", "\u200c", "\u200d")


def plain(text: str, style: str = "") -> Text:
    if not text.isprintable():
        text = "".join(each if each in _KEPT else printable(each) for each in text)
    return Text(text, style)


def one_line(text: str, style: str = "") -> Text:
    """Keep a name or an error on one line, so that it cannot pass for a row of its own."""
    return Text(printable(text), style)


def count(number: int | None, noun: str) -> str:
    return f"{number or 0:,} {noun}{'' if number == 1 else 's'}"


def console(*, stderr: bool = False) -> Console:
    return Console(highlight=False, markup=False, emoji=False, stderr=stderr)


def say(*pieces: Text | str | tuple[str, str], stderr: bool = False) -> None:
    """Print one line, and leave any wrapping to the terminal."""
    console(stderr=stderr).print(Text.assemble(*pieces), soft_wrap=True)


def columns(*widths: int) -> Table:
    """Make a grid with columns of these widths, and a last one that takes the rest."""
    table = Table.grid(padding=(0, 2))
    for width in widths:
        table.add_column(width=width, no_wrap=True)
    table.add_column(overflow="fold")
    return table


def table(*headings: str, numbers: Iterable[int] = ()) -> Table:
    """Make a table with these headings. The columns at the positions in `numbers` align right."""
    return Table(
        *(
            Column(heading, justify="right" if position in numbers else "left", overflow="fold")
            for position, heading in enumerate(headings)
        ),
        box=None,
        pad_edge=False,
        header_style="dim",
    )


def show(rows: Table) -> None:
    """Print a table whose cells are text. In a pipe, no line is wrapped."""
    screen = console()
    if screen.is_terminal:
        screen.print(rows)
    else:
        print("\n".join(_unwrapped(rows)), flush=True)


def _unwrapped(rows: Table) -> Iterator[str]:
    """Lay a table out in plain lines. Rich's own layout would take seconds for a long list."""
    texts = [[*[column.header] * rows.show_header, *column.cells] for column in rows.columns]
    cells = [[str(text).split("\n") for text in column] for column in texts]
    widths = [
        column.width or max((cell_len(line) for cell in own for line in cell), default=0)
        for column, own in zip(rows.columns, cells, strict=True)
    ]
    for row in zip(*cells, strict=True):
        for line in zip_longest(*row, fillvalue=""):
            yield "  ".join(map(_aligned, line, widths, rows.columns)).rstrip()


def _aligned(text: str, width: int, column: Column) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if column.justify == "right" else text + padding


def spinner(what: str) -> AbstractContextManager[object]:
    """Show a spinner on standard error, if that is a terminal."""
    screen = console(stderr=True)
    return screen.status(one_line(what, "dim")) if screen.is_terminal else nullcontext()


def progress() -> Progress:
    """Show a progress bar on standard error, if that is a terminal."""
    screen = console(stderr=True)
    return Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=screen,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not screen.is_terminal,
    )


def print_json(value: object) -> None:
    """Print JSON as one line of ASCII, so that it cannot hold a terminal's control codes."""
    print(json.dumps(msgspec.to_builtins(value)), flush=True)


def call_text(call: content.ToolCall) -> Text:
    return Text.assemble(
        one_line(call.name, "bold"), " ", plain(json.dumps(call.arguments, ensure_ascii=False))
    )


def transcript(said: Iterable[Message]) -> Table:
    rows = columns(6)
    for message in said:
        for part in message.parts:
            match part:
                case content.Text(text) if message.role == "user":
                    rows.add_row(Text("event", "cyan"), plain(text))
                case content.Text(text):
                    rows.add_row(Text("text", "green"), plain(text))
                case content.ToolCall():
                    rows.add_row(Text("call", "magenta"), call_text(part))
                case content.ToolResult(_, result, is_error):
                    label = Text("error", "red") if is_error else Text("result", "dim")
                    rows.add_row(label, plain(result, "dim"))
    return rows
