"""`Turn.next` asks the runner to take one of these actions."""

from dataclasses import dataclass

from newtapi.files import File
from newtapi.records import Effort
from newtcore.turn.journal import Entry
from newtcore.turn.step import PlannedCall


@dataclass(frozen=True, slots=True)
class Record:
    """Add these entries to the journal. The turn decided them without any I/O."""

    entries: tuple[Entry, ...]


@dataclass(frozen=True, slots=True)
class TakeSteers:
    """Add the waiting steers to the turn."""


@dataclass(frozen=True, slots=True)
class ReadFile:
    file: File


@dataclass(frozen=True, slots=True)
class AskModel:
    effort: Effort | None
    more_room: bool = False  # The last reply spent all its tokens on reasoning.


@dataclass(frozen=True, slots=True)
class RunCalls:
    """Run these calls concurrently. An outward call is always the only one."""

    calls: tuple[PlannedCall, ...]


@dataclass(frozen=True, slots=True)
class MarkAsked:
    """Record the newest event's id once the person may have seen a question. Only later events answer it."""


@dataclass(frozen=True, slots=True)
class CheckOutput:
    """Check the last step's text against the event's `output_schema`."""


@dataclass(frozen=True, slots=True)
class Finish:
    """End the turn as completed."""


@dataclass(frozen=True, slots=True)
class Fail:
    """End the turn as failed or cancelled."""

    code: str
    error: str
    event: int | None = None  # If one event is at fault, this is its inbox id.


Action = Record | TakeSteers | ReadFile | AskModel | RunCalls | MarkAsked | CheckOutput | Finish | Fail
