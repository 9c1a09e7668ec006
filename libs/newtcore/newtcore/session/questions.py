"""A session keeps each question that a tool has asked, until it is answered, withdrawn or expired."""

from typing import get_args

from newtapi.content import Approver
from newtcore.codec import JsonObject, Value

# An answer and an expiry reach the session as events, whose ids are the question's with these prefixes.
ANSWER_PREFIX = "newt/answer/"
EXPIRY_PREFIX = "newt/expiry/"


class Question(Value, frozen=True):
    id: str
    tool: str
    arguments: JsonObject
    requests: JsonObject  # It maps each request's id to the params of an MCP elicitation.
    state: str | None = None
    # This was the newest inbox id when the person could first see the question. Only later events answer it.
    asked_after: int | None = None
    answers: JsonObject | None = None  # Only version 0.1.0 kept an answer here, for the model's next call.
    # If the agent's `approvals` setting has since become stricter than this, the setting applies.
    approver: Approver = "model"


def stricter(*approvers: Approver) -> Approver:
    return max(approvers, key=get_args(Approver).index)
