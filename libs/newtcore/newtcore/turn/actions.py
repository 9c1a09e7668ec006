"""`Turn.next` asks the runner to take one of these actions."""

from newtapi.base import Value
from newtapi.files import File
from newtapi.records import Effort
from newtcore.turn.journal import Entry
from newtcore.turn.step import PlannedCall


class Record(Value, frozen=True):
    """Add these entries to the journal. The turn decided them without any I/O."""

    entries: tuple[Entry, ...]


class TakeSteers(Value, frozen=True):
    """Add the waiting steers to the turn."""


class ReadFile(Value, frozen=True):
    file: File


class AskModel(Value, frozen=True):
    effort: Effort | None
    more_room: bool = False  # The last reply spent all its tokens on reasoning.


class RunCalls(Value, frozen=True):
    """Run these calls concurrently. An outward call is always the only one."""

    calls: tuple[PlannedCall, ...]


class MarkAsked(Value, frozen=True):
    """Record the newest event's id once the person may have seen a question. Only later events answer it."""


class CheckOutput(Value, frozen=True):
    """Check the last step's text against the event's `output_schema`."""


class Finish(Value, frozen=True):
    """End the turn as completed."""


class Fail(Value, frozen=True):
    """End the turn as failed or cancelled."""

    code: str
    error: str
    event: int | None = None  # If one event is at fault, this is its inbox id.


Action = Record | TakeSteers | ReadFile | AskModel | RunCalls | MarkAsked | CheckOutput | Finish | Fail
