"""These types are the event API's responses. A client ignores the fields that a newer newt adds."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta

from newtapi.base import JsonObject, Value
from newtapi.content import (
    ApprovalState,
    Approver,
    EventState,
    Kind,
    Lane,
    Parent,
    Policy,
    ReplyText,
    Role,
    Text,
    ToolCall,
    ToolResult,
)
from newtapi.files import File
from newtapi.records import Outcome, TurnRecord, Usage


class Error(Value, frozen=True):
    error: str


class Accepted(Value, frozen=True):
    inbox_id: int
    duplicate: bool
    conflict: bool = False  # This is true if the id was used before with different text or files.


class Uploaded(Value, frozen=True):
    id: str
    media_type: str
    bytes: int


class Recorded(Value, frozen=True):
    duplicate: bool
    conflict: bool = False


class Forked(Value, frozen=True):
    agent: str
    key: str
    history_entries: int


class SessionToken(Value, frozen=True):
    token: str
    expires_at: datetime

    def __repr__(self) -> str:
        return f"SessionToken(expires_at={self.expires_at!r})"


class Webhook(Value, frozen=True):
    id: str
    turn: str
    outcome: Outcome
    event_ids: list[str]
    attempts: int
    last_error: str | None
    retry_at: datetime | None  # This is None while the webhook waits behind an earlier one.


class InboxEvent(Value, frozen=True):
    id: str
    inbox_id: int
    state: EventState
    received_at: datetime
    text: str
    kind: Kind
    policy: Policy
    priority: Lane
    meta: Any
    deliver_at: datetime | None
    by_agent: bool
    error: str | None
    files: tuple[File, ...] = ()
    taken: bool = False  # This is true if the open turn is working on the event.
    timer: str | None = None  # If the event is an occurrence of a named timer, this is the timer's name.


class Retried(Value, frozen=True):
    retried: int


class Tokens(Usage, frozen=True):
    # Unlike those of `Usage`, these fields have no defaults, so a count of 0 is written too.
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int


class Spending(Value, frozen=True, omit_defaults=False):
    sessions: int  # A session counts once its first turn has ended.
    turns: int  # This includes failed turns and compactions.
    usage: Tokens
    usd: float | None = None  # This is None if a route that was used has no price.
    failed_turns: int = 0
    compactions: int = 0
    attempts: int = 0


class UsageRow(Spending, frozen=True):
    """A row sums up one day, tenant or route. Only the field that the query's `by` names is set."""

    day: str | None = None
    tenant: str | None = None
    route: str | None = None


class AgentUsage(Spending, frozen=True):
    rows: tuple[UsageRow, ...] = ()


class Status(Value, frozen=True, omit_defaults=False):
    key: str
    created_at: datetime
    lease_owner: str | None
    lease_epoch: int
    running: bool
    paused: bool
    pending_events: int
    scheduled_events: int
    dead_events: int
    history_entries: int
    live_seq: int
    last_error: str | None
    retry_at: datetime | None
    turns: int
    usage: Tokens
    undelivered_webhooks: int
    webhook_error: str | None
    tenant: str | None = None
    # This names the original as `agent/key`, for as long as that session exists.
    forked_from: str | None = None
    parent: Parent | None = None
    running_children: int = 0
    rehearsal: bool = False
    # This is when a turn last ended, or somebody last changed the session.
    last_active_at: datetime | None = None


class SessionList(Value, frozen=True):
    sessions: list[Status]
    next: str | None


class Child(Value, frozen=True):
    agent: str
    key: str
    created_at: datetime
    running: bool  # This is true until the child has reported to its parent.


class ChildList(Value, frozen=True):
    children: list[Child]
    next: int | None


class EventList(Value, frozen=True):
    events: list[InboxEvent]
    next: int | None


class WebhookList(Value, frozen=True):
    webhooks: list[Webhook]
    next: int | None


class TurnList(Value, frozen=True):
    turns: list[TurnRecord]
    next: int | None


class Approval(Value, frozen=True, kw_only=True):
    id: str
    tool: str
    arguments: JsonObject | None = None  # A session token is not shown the arguments.
    requests: JsonObject  # This maps each request's id to its `message`, and its `requestedSchema` or `url`.
    approver: Approver
    state: ApprovalState
    asked_at: datetime
    expires_at: datetime
    session: str | None = None  # The session's key is given only in a list that covers several sessions.


class ApprovalList(Value, frozen=True):
    approvals: list[Approval]


class ApprovalQueue(Value, frozen=True):
    approvals: list[Approval]
    next: int | None


class ShownMessage(Value, frozen=True):
    role: Role
    parts: tuple[Text | ToolCall | ToolResult, ...]

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))


class EntryEvent(Value, frozen=True):
    id: str
    kind: Kind
    at: datetime
    # This names whoever gave an answer or wrote a recorded message, if the app said who it was.
    by: str | None = None


class HistoryEntry(Value, frozen=True):
    seq: int
    turn: str
    # The type is `str` so that a client accepts kinds that a newer newt adds.
    kind: Annotated[str, Meta(extra_json_schema={"enum": ["message"]})]
    entry: ShownMessage
    event: EntryEvent | None = None  # This is the event that a user message or a recorded message came from.
    private: bool = False  # This is true if the assistant's text was not meant for the person.
    tool_replies: tuple[ReplyText, ...] = ()  # The entry's calls to a reply tool told the person these texts.

    @property
    def replies(self) -> tuple[ReplyText, ...]:
        """List all that this entry told the person."""
        public = self.entry.role == "assistant" and not self.private and self.entry.text
        return (ReplyText(public), *self.tool_replies) if public else self.tool_replies

    files: tuple[File, ...] = ()  # These files were attached to a user message.


class HistoryList(Value, frozen=True):
    entries: list[HistoryEntry]


class ExportRecord(Value, frozen=True):
    session: str  # This is the exported session or one of its descendants, as `agent/key`.
    kind: str
    data: JsonObject  # This is the row as it is stored.


class Export(Value, frozen=True):
    records: list[ExportRecord]
