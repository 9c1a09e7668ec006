"""Describe a frame of the live feed in one line."""

from rich.text import Text

from newt_cli.terminal import count, one_line
from newtapi import frames
from newtkit.client import Frame


def describe(frame: Frame) -> tuple[str, Text]:
    """Return the colour for the frame's type, and a summary of its fields."""
    name = one_line(frame.name or "", "bold")
    match frame.typed:
        case frames.Received(event_id):
            return "cyan", one_line(f"event {event_id}", "dim")
        case frames.TurnStarted(events=events) | frames.TurnSteered(events=events):
            return "blue", Text("compaction" if frame.compaction else count(events, "event"), "dim")
        case frames.ToolProgress(message=message):
            return "yellow", Text.assemble(name, "  ", one_line(message))
        case frames.ToolFinished() as call:
            outcome = "not done" if call.is_error else f"{call.duration_ms} ms"
            return "magenta", Text.assemble(name, (f"  {outcome}", "dim"))
        case frames.Reply(text):
            return "green", one_line(text)
        case frames.TurnCompleted() as end:
            tokens = end.usage.input_tokens + end.usage.output_tokens if end.usage else 0
            facts = count(end.model_calls, "model call"), count(tokens, "token"), f"{end.duration_ms} ms"
            return "green", Text(", ".join(facts))
        case frames.TurnFailed() as end:
            return "red", one_line(f"{end.code}{', will retry' if end.will_retry else ''}: {end.error}")
        case frames.ApprovalRequested():
            return "yellow", name
        case _:
            return "magenta", name
