"""Events and messages are made of these parts."""

from typing import Literal

from newtapi.base import JsonObject, Value

Kind = Literal["message", "signal"]
# This says who may answer a tool's question, from the least strict to the strictest. With "model", the model
# may pass on the person's reply. With "app", the answer must come through the API. With "staff", it must come
# from a holder of the agent's token.
Approver = Literal["model", "app", "staff"]
# A question stays "answered" until a turn has acted on the answer.
ApprovalState = Literal["open", "answered"]
Policy = Literal["steer", "queue", "collect"]
Lane = Literal["interactive", "background"]
EventState = Literal["pending", "scheduled", "dead"]
Role = Literal["user", "assistant"]


class Text(Value, frozen=True, tag="text"):
    text: str
    # OpenAI's Responses protocol labels assistant text with a phase, and wants it back in later prompts.
    phase: str = ""


class ToolCall(Value, frozen=True, tag="tool_call"):
    id: str
    name: str
    arguments: JsonObject


class ToolResult(Value, frozen=True, tag="tool_result"):
    call_id: str
    content: str
    is_error: bool


class ReplyText(Value, frozen=True, omit_defaults=False):
    """This is one thing that the agent told the person."""

    text: str
    via: str = "text"  # This is "text" for the model's own text, and otherwise the name of the reply tool.


class Parent(Value, frozen=True):
    """A parent is the session that delegated a job to this one."""

    agent: str
    session: str
