"""A session carries this small state from turn to turn, outside its history."""

from datetime import datetime

from msgspec import field

from newtapi.content import Parent
from newtapi.records import Effort
from newtcore.codec import JsonObject, Value
from newtcore.session.questions import Question


class Fingerprint(Value, frozen=True, array_like=True):
    """A fingerprint keeps enough of a model call to say why the next one missed the host's cache."""

    at: datetime
    instructions: int  # This and the next four are checksums of parts of the prompt.
    tools: int
    skills: int
    pinned: int
    checkpoint: int
    model: str
    effort: Effort | None
    reusable_tokens: int  # The next turn's prompt repeats this many tokens of this one.


class PromptCount(Value, frozen=True, array_like=True):
    """A host counted these tokens in one prompt. Budgets use the count to bound the cost of later prompts."""

    counter: bytes  # This is a digest of the route's settings.
    tokens: int
    layers: tuple[bytes, ...]  # These are digests of the shared prefix, its suffix, history and scratch.


class Passes(Value, frozen=True):
    """A compaction that reads history in several turns (passes) keeps its place here."""

    room: int  # One pass shows the model this many bytes of history.
    unread: int  # This many of the oldest blocks in the prompt are still to be read.
    offset: int = 0  # This much of the first unread block has been read, if it is larger than `room`.


class PendingOutput(Value, frozen=True):
    """An event asked for a typed result with `output_schema`, and no turn has given it yet."""

    event: str  # This is the id of that event.
    schema: JsonObject
    questions: tuple[str, ...] = ()  # The result waits until the questions with these ids are closed.


class SessionState(Value, frozen=True):
    questions: tuple[Question, ...] = ()
    # These are the times in the last 24 hours at which the agent set a timer.
    timers_set: tuple[datetime, ...] = ()
    last_call: Fingerprint | None = None
    counts: tuple[PromptCount, ...] = ()  # Only a session under a budget has any.
    pauses: bool = False  # The session's turns come minutes apart. See `newtcore.session.pace`.
    has_workspace: bool = False  # The session has had a page or a document, so it gets the page tools.
    has_media: bool = False  # It has had a photo or a recording, so it gets at least a short read_file.
    overflowed: bool = False  # A turn did not fit the model, and waits for a compaction.
    passes: Passes | None = None
    withheld: tuple[int, ...] = ()  # The host refuses the content with these checksums, so prompts omit it.
    # Version 0.1.0 kept here the checksum of the block that a `Withheld` entry leaves out.
    refused_block: int | None = field(default=None, name="suspect")
    pending_outputs: tuple[PendingOutput, ...] = field(default=(), name="owed")
    parent: Parent | None = None
    depth: int = 0  # The session has this many ancestors.
    # These are the times in the last 24 hours at which the agent started a job.
    delegated: tuple[datetime, ...] = ()
