"""Draw a replay in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from newt_cli.replay.comparison import Comparison, Replayed, Side
from newt_cli.terminal import console, count, one_line, plain, say, transcript


def show_turn(turn: Comparison) -> None:
    say((f"\nTurn {turn.turn}  ", "bold"), (turn.verdict, "green" if turn.same else "yellow"))
    for event in turn.events:
        say((f"  {event.kind}  ", "cyan"), plain(event.shown.replace("\n", "\n    ")))
    sides = Table(
        Column("then", ratio=1), Column("now", ratio=1), box=box.ROUNDED, expand=True, border_style="dim"
    )
    sides.add_row(_cell(turn.then), _cell(turn.now))
    console().print(sides)


def show_if_different(turn: Comparison) -> None:
    if not turn.same:
        say(one_line(turn.session, "bold"), f"  turn {turn.turn}  ", (turn.verdict, "yellow"))


def show_end(results: Sequence[Replayed], report: Path | None, json: bool) -> None:
    for result in results:
        if result.error:
            say(one_line(f"{result.session} stopped early: {result.error}", "red"), stderr=True)
    if not json:
        turns = [turn for result in results for turn in result.turns]
        say(f"\n{tally(turns)}")
        say((f"Then: {spent([turn.then for turn in turns])}", "dim"))
        say((f"Now:  {spent([turn.now for turn in turns])}", "dim"))
    if report:
        say(one_line(f"The report is in {report}."), stderr=True)


def tally(turns: Sequence[Comparison]) -> str:
    same = sum(turn.same for turn in turns)
    return f"{count(len(turns), 'turn')}: {same} the same, {len(turns) - same} different."


def spent(sides: Sequence[Side]) -> str:
    """Sum up the model calls, tokens, cost and time of these turns."""
    records = [side.record for side in sides if side.record]
    costs = [side.usd for side in sides if side.usd is not None]
    figures = (
        count(sum(len(each.model_calls) for each in records), "model call"),
        count(sum(each.usage.input_tokens + each.usage.output_tokens for each in records), "token"),
        f"${sum(costs):,.5f}" if len(costs) == len(records) else "no price",
        f"{sum(each.duration_ms for each in records):,} ms",
    )
    return ", ".join(figures) if records else "not recorded"


def _cell(side: Side) -> RenderableType:
    lines: list[RenderableType] = [
        transcript(side.messages) if side.messages else Text("nothing kept", "dim")
    ]
    lines += (one_line(f"A call to {name} failed.", "red") for name in side.failed_reads)
    if side.record and side.record.error:
        lines.append(one_line(f"{side.outcome}: {side.record.error}", "red"))
    return Group(*lines, Text(spent([side]), "dim"))
