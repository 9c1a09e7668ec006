"""The little that a session carries from turn to turn, outside its history."""

from datetime import datetime

from msgspec import field

from newtapi.content import Parent
from newtapi.records import Effort
from newtcore.codec import JsonObject, Value
from newtcore.session.questions import Question


class Fingerprint(Value, frozen=True, array_like=True):
    """Enough about a model call to say why the next one missed the provider's cache."""

    at: datetime
    instructions: int  # checksums
    tools: int
    skills: int
    pinned: int
    checkpoint: int
    model: str
    effort: Effort | None
    reusable_tokens: int  # how much of its prompt the next turn repeats


class PromptCount(Value, frozen=True, array_like=True):
    """How many tokens a host counted in one prompt. It bounds what later prompts can cost a budget."""

    counter: bytes  # This is a digest of the route's settings.
    tokens: int
    layers: tuple[bytes, ...]  # These are digests of the shared prefix, its suffix, history and scratch.


class Passes(Value, frozen=True):
    """A compaction that reads history in several passes keeps its place here."""

    room: int  # the bytes of history that one pass shows
    unread: int  # how many of the oldest live blocks it has still to read
    offset: int = 0  # how much it has read of the first of them, if that one is larger than `room`


class Owed(Value, frozen=True):
    """A typed result that is still to be given."""

    event: str  # the id of the event that asked for it
    schema: JsonObject
    questions: tuple[str, ...] = ()  # It is due once none of the questions with these ids is open.


class SessionState(Value, frozen=True):
    questions: tuple[Question, ...] = ()
    timers_set: tuple[datetime, ...] = ()  # when the agent set each timer of the last day
    last_call: Fingerprint | None = None
    counts: tuple[PromptCount, ...] = ()  # Only a session under a budget has any.
    pauses: bool = False  # Its turns come minutes apart. See `newtcore.session.pace`.
    has_workspace: bool = False  # It has had a page or a file, so its prompts list the page tools.
    overflowed: bool = False  # a turn did not fit the model, and waits for a compaction
    passes: Passes | None = None
    withheld: tuple[int, ...] = ()  # the checksums of what prompts leave out, since the provider refuses it
    # Format 1 kept here the checksum of a block that a `Withheld` entry would leave out.
    refused_block: int | None = field(default=None, name="suspect")
    owed: tuple[Owed, ...] = ()
    parent: Parent | None = None
    depth: int = 0  # how many ancestors the session has
    delegated: tuple[datetime, ...] = ()  # when the agent started each job of the last day
