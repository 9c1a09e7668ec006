"""This package is a typed async client for newt's event API."""

from newtapi.content import Text, ToolCall, ToolResult
from newtapi.records import TurnRecord, Usage
from newtapi.responses import (
    Accepted,
    AgentUsage,
    Approval,
    Forked,
    HistoryEntry,
    InboxEvent,
    Recorded,
    SessionToken,
    Status,
    Webhook,
)
from newtapi.responses import ShownMessage as Message
from newtapi.timers import Timer
from newtkit.client.agent import Client
from newtkit.client.errors import ApiError, ClientError, EventGone, TurnFailed, Unreachable
from newtkit.client.frame import Frame
from newtkit.client.session import Session

__all__ = [
    "Accepted",
    "AgentUsage",
    "ApiError",
    "Approval",
    "Client",
    "ClientError",
    "EventGone",
    "Forked",
    "Frame",
    "HistoryEntry",
    "InboxEvent",
    "Message",
    "Recorded",
    "Session",
    "SessionToken",
    "Status",
    "Text",
    "Timer",
    "ToolCall",
    "ToolResult",
    "TurnFailed",
    "TurnRecord",
    "Unreachable",
    "Usage",
    "Webhook",
]
