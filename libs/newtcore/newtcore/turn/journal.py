"""The journal lists everything that happened in a turn, in order. The turn's state is derived from it."""

from datetime import datetime
from typing import Literal

from msgspec import field

from newtapi.context import PageRead
from newtapi.files import File
from newtapi.records import Attempt, Effort
from newtapi.timers import TimerChanges
from newtcore.codec import Value
from newtcore.ports.model import ModelReply
from newtcore.ports.tools import InputRequired
from newtcore.session.events import Arrival, Event
from newtcore.session.state import PromptCount, SessionState
from newtcore.storage import FORMAT
from newtcore.turn.choices import Choices


class Opened(Value, frozen=True, tag="opened", omit_defaults=False):
    turn: str
    at: datetime
    prefix: bytes  # This is the prefix's digest.
    arrivals: tuple[Arrival, ...]
    state: SessionState = field(name="memory")
    pinned: str = ""
    context: str = ""  # Unless it is empty, this is the first message of scratch.
    timers: tuple[str, ...] = ()  # These are the ids of the agent's open timers.
    compaction: bool = False
    format: int = FORMAT
    choices: Choices = Choices()
    repeats: dict[str, int] = {}  # Each of the agent's repeating timers may fire this often in a day.


class Steered(Value, frozen=True, tag="steered"):
    arrivals: tuple[Arrival, ...]


class Replied(Value, frozen=True, tag="replied"):
    reply: ModelReply  # Its call ids are now unique in the session, so they can make idempotency keys.
    effort: Effort | None = None
    start_ms: int = 0  # It counts from the opening of the turn.
    duration_ms: int = 0


Reason = Literal[
    "empty", "undelivered", "unanswered", "markup", "tokens", "goal", "checkpoint", "output", "report"
]


class Reminded(Value, frozen=True, tag="reminded"):
    reason: Reason
    text: str


class CarriedOut(Value, frozen=True, tag="carried_out"):
    """A question was answered through the API, so newt calls its tool again without asking the model."""


class Checked(Value, frozen=True, tag="checked"):
    """The last step's text was checked against the `output_schema` that an event asked for."""

    problem: str = ""  # It is empty if the text is a valid result.


class Intended(Value, frozen=True, tag="intended"):
    """These calls are about to start. This is committed first, so that recovery knows they may have run."""

    call_ids: tuple[str, ...]


class Unsent(Value, frozen=True, tag="unsent"):
    """This entry cancels an `Intended` entry, because the call certainly did not start."""

    call_id: str


CallStatus = Literal["ok", "error", "question", "unknown", "not_run", "held"]


class Returned(Value, frozen=True, tag="returned"):
    call_id: str
    status: CallStatus
    content: str
    summary: str | None = None
    note: str = ""  # The model reads this after the content, but history does not keep it.
    reads: tuple[PageRead, ...] = ()
    skill: str | None = None  # The call loaded this skill.
    question: InputRequired | None = None
    timer: Event | None = None  # The call set this timer.
    start_ms: int = 0
    duration_ms: int = 0
    ends_turn: bool = False  # The result asks to end the turn, even if its tool does not always do so.
    timers: TimerChanges = {}  # The app's tool asked for these changes to timers.
    files: tuple[File, ...] = ()  # The model sees them after the step's results.
    changes_pages: bool = False


class FileRead(Value, frozen=True, tag="file_read"):
    """A file was read, and this is what the model gets of it. The journal does not hold the file's data."""

    file: str
    text: str = ""
    transcript: str = ""
    problem: str = ""  # It says why there is no text.
    media_type: str = ""  # If it is set, routes that accept this type get the file in place of its text.
    bytes: int = 0
    note: str = ""  # The model reads this beside the media.


class Asked(Value, frozen=True, tag="asked"):
    """An outward call may have shown the person the open questions. Only later events can answer them."""

    last_event: int


class Shortened(Value, frozen=True, tag="squeezed"):
    """The prompt did not fit. From here on, texts are cut to `chars`, and the oldest turns are `dropped`."""

    chars: int
    dropped: int


class Narrowed(Value, frozen=True, tag="narrowed"):
    """A compaction's prompt did not fit. From here on it holds only `room` bytes of the oldest history."""

    room: int


class Piece(Value, frozen=True, array_like=True):
    """A piece is a part of a prompt that can be left out if the model's host refuses it."""

    # A "note" is a line of the checkpoint. "lists" is the open questions and timers in the turn's context.
    kind: Literal["note", "turn", "lists", "event", "step", "file"]
    id: int  # This is the inbox id of an event, the number of a step or a file, or else a checksum.

    @property
    def in_turn(self) -> bool:
        """Return True if the piece comes from this turn, and False if it is older."""
        return self.kind in ("event", "step", "file")


class LeftOut(Value, frozen=True, tag="left_out"):
    """The model's host refuses these pieces. From here on the prompt holds short notes in their place."""

    pieces: tuple[Piece, ...]
    for_good: bool = True  # Later turns leave them out too.


class ServersLeftOut(Value, frozen=True, tag="servers_left_out"):
    """The provider refuses the tools of these optional servers. The prompt no longer lists them."""

    servers: tuple[str, ...]


class Withheld(Value, frozen=True, tag="withheld"):
    """The turn's prompts leave out the block of history that `SessionState.refused_block` names.

    Only version 0.1.0 wrote this entry. Later versions write `LeftOut`.
    """


class Attempted(Value, frozen=True, tag="attempted"):
    """These requests to a model's host produced no step: they failed, were interrupted, or were trials."""

    attempts: tuple[Attempt, ...]


class Counted(Value, frozen=True, tag="counted"):
    """A host has counted one of the turn's prompts. Only budgets write and read this entry."""

    count: PromptCount


Entry = (
    Opened
    | Steered
    | Replied
    | Reminded
    | CarriedOut
    | Checked
    | Intended
    | Unsent
    | Returned
    | FileRead
    | Asked
    | Shortened
    | Narrowed
    | LeftOut
    | ServersLeftOut
    | Withheld
    | Attempted
    | Counted
)
