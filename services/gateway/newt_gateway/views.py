"""What applications are told. These types are also the JSON answers and their OpenAPI schemas."""

from datetime import datetime
from typing import Any, Literal

from newt_gateway.requests import EventState
from newtcore.codec import JsonObject, Value
from newtcore.events import Kind, Lane, Policy
from newtcore.messages import Text, ToolCall, ToolResult
from newtcore.records import Outcome, TurnRecord


class Accepted(Value, frozen=True):
    inbox_id: int
    duplicate: bool
    conflict: bool = False  # the id was used before, with other text


class Recorded(Value, frozen=True):
    duplicate: bool
    conflict: bool = False


class Retried(Value, frozen=True):
    retried: int


class Forked(Value, frozen=True):
    agent: str
    key: str
    history_entries: int


class Tokens(Value, frozen=True):
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int


class AgentUsage(Value, frozen=True):
    sessions: int
    turns: int
    usage: Tokens


class Status(Value, frozen=True):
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


class SessionList(Value, frozen=True):
    sessions: list[Status]
    next: str | None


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


class EventList(Value, frozen=True):
    events: list[InboxEvent]
    next: int | None


class SessionToken(Value, frozen=True):
    token: str
    expires_at: datetime


class Webhook(Value, frozen=True):
    id: str
    turn: str
    outcome: Outcome
    event_ids: list[str]
    attempts: int
    last_error: str | None
    retry_at: datetime | None  # None while it waits behind an earlier one


class WebhookList(Value, frozen=True):
    webhooks: list[Webhook]
    next: int | None


class TurnList(Value, frozen=True):
    turns: list[TurnRecord]
    next: int | None


class Approval(Value, frozen=True, kw_only=True):
    id: str
    tool: str
    arguments: JsonObject | None = None  # left out for a session token
    requests: JsonObject


class ApprovalList(Value, frozen=True):
    approvals: list[Approval]


class ShownMessage(Value, frozen=True):
    role: Literal["user", "assistant"]
    parts: list[Text | ToolCall | ToolResult]


class EntryEvent(Value, frozen=True):
    id: str
    kind: Kind
    at: datetime


class HistoryEntry(Value, frozen=True):
    seq: int
    turn: str
    kind: Literal["message"]
    entry: ShownMessage
    event: EntryEvent | None = None  # where a user message came from


class HistoryList(Value, frozen=True):
    entries: list[HistoryEntry]
