"""newt keeps a record of each finished turn beside its history: its timings, calls and usage."""

from datetime import datetime
from typing import Any, Literal

from msgspec import UNSET, UnsetType
from msgspec.structs import astuple

from newtapi.base import JsonObject, Value
from newtapi.content import Parent, ReplyText

Effort = Literal["low", "medium", "high"]
Outcome = Literal["completed", "failed", "cancelled"]
MissCause = Literal[
    "first_turn",
    "new_instructions",
    "new_tools",
    "new_skills",
    "new_pinned",
    "compaction",
    "excerpted",
    "model_change",
    "effort_change",
    "idle",
    "provider",  # The prompt extended the last one, so newt knows no reason for the miss.
]


class Usage(Value, frozen=True):
    input_tokens: int = 0  # This counts the whole prompt, cached or not.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0  # This includes reasoning.
    hour_write_tokens: int = 0  # These are the cache writes that last an hour, which cost more.

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.output_tokens + other.output_tokens,
            self.hour_write_tokens + other.hour_write_tokens,
        )

    def __eq__(self, other: object) -> bool:
        # msgspec's own comparison would never find the subclass `Tokens` equal to a `Usage`.
        return isinstance(other, Usage) and astuple(self) == astuple(other)

    def __hash__(self) -> int:
        return hash(astuple(self))


class ModelCallRecord(Value, frozen=True, omit_defaults=False):
    start_ms: int  # This counts from the start of the turn.
    duration_ms: int
    route: str
    model: str
    effort: Effort | None
    usage: Usage
    miss: MissCause | None = None


class Attempt(Value, frozen=True, omit_defaults=False):
    """An attempt is one request to a model's host."""

    start_ms: int  # This counts from the start of the turn.
    duration_ms: int
    route: str
    model: str
    outcome: str  # This is `ok` if the answer became a step of the turn.
    usage: Usage = Usage()
    error: str | None = None  # The error is in newt's own words, so it quotes nobody's text.
    # An attempt is free if it was never sent, or if the host refused it with an HTTP error.
    free: bool = False


class ToolCallRecord(Value, frozen=True, omit_defaults=False):
    start_ms: int
    duration_ms: int
    name: str
    status: str


class TurnRecord(Value, frozen=True, omit_defaults=False):
    turn: str
    outcome: Outcome
    compaction: bool
    started_at: datetime
    duration_ms: int
    event_ids: tuple[str, ...]
    usage: Usage
    model_calls: tuple[ModelCallRecord, ...]
    tool_calls: tuple[ToolCallRecord, ...]
    code: str | None = None
    error: str | None = None
    attempts: tuple[Attempt, ...] = ()
    # This says whether the person was told anything. It is None in records from version 0.1.0.
    replied: bool | None = None
    output: Any = None  # This is the typed result that an event's `output_schema` asked for.
    # This is the id of the event whose result the turn gave, or failed to give.
    output_for: str | None = None
    output_schema: JsonObject | None = None  # This is the schema that the turn's own event carried.


class EventRef(Value, frozen=True, omit_defaults=False):
    id: str
    meta: Any


class WebhookBody(Value, frozen=True, omit_defaults=False):
    agent: str
    session: str
    turn: str
    outcome: Outcome
    events: tuple[EventRef, ...]
    # This is the text of the replies that the app must still deliver, because no tool has sent them.
    reply: str | None
    usage: dict[str, int]
    replies: tuple[ReplyText, ...] = ()
    replied: bool = False
    output: Any = UNSET  # This is the typed result that an event's `output_schema` asked for.
    # This is the id of the event whose result the turn gave, or failed to give.
    output_for: str | UnsetType = UNSET
    tenant: str | UnsetType = UNSET
    parent: Parent | UnsetType = UNSET
