"""`Rules` says how models and hosts differ, and `PromptReader` makes the checks that all protocols share."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import msgspec

from newtapi.base import JsonObject, encode, restore
from newtkit.scripted.script import Call
from newtkit.scripted.seen import Block, Message, Result, Role, Seen, Tool

T = TypeVar("T", bound=msgspec.Struct)
ChatHost = Literal["compatible", "openai", "gemini", "openrouter", "deepseek", "groq", "mistral"]

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_PROPERTY_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_ONE_SCHEMA = ("items", "additionalProperties", "not")
_SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SCHEMA_MAPS = ("properties", "$defs", "definitions")


@dataclass(frozen=True, kw_only=True)
class Rules:
    """These rules say what the simulated model accepts. The defaults match the vendors' current models."""

    context_window: int | None = None  # This is in tokens of input, at four bytes each.
    efforts: Collection[str] = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
    # On Anthropic, the model accepts only this type of thinking.
    thinking: Literal["adaptive", "enabled"] = "adaptive"
    encrypted_reasoning: bool = True  # On Responses, False simulates a model that does not reason.
    forced_tool_choice: bool = False  # On Anthropic, this says whether a request may force a tool call.
    # On Anthropic, a change of effort also drops the tools and system text from the cache if this is set.
    effort_misses_system: bool = False
    # False simulates an older OpenAI model, which refuses cache markers and matches prefixes by itself.
    markers: bool = True
    min_cache_tokens: int | None = None  # None stands for 512 on Anthropic and 1,024 elsewhere.
    # OpenAI's diagnostics give a changed `prompt_cache_key` as a cause of misses.
    cache_by_key: bool = True
    # The model accepts the media types that begin with one of these.
    media: Collection[str] = ("image/", "application/pdf", "audio/")
    chat_host: ChatHost = "compatible"
    # On Chat Completions, this simulates a local model that needs user and assistant messages to alternate.
    alternate_roles: bool = False


class Refusal(Exception):
    """A real host would answer this request with a 400."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class Strict(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A part of a request derives from this class, so that an unknown field is refused."""


def require(holds: object, message: str, code: str | None = None) -> None:
    if not holds:
        raise Refusal(message, code)


def parse(body: bytes, kind: type[T], ignored: Collection[str]) -> T:
    """Parse the request as `kind`. Refuse a null field, and an unknown one that is not in `ignored`."""
    known = kind.__struct_encode_fields__
    try:
        for name, value in restore(body, dict[str, msgspec.Raw]).items():
            require(name in known or name in ignored, f"Unknown parameter: '{name}'.")
            require(len(value) != 4 or bytes(value) != b"null", f"{name}: null is not allowed, omit it.")
        return restore(body, kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(f"Invalid request body: {error}") from error


def parse_arguments(arguments: str) -> JsonObject:
    try:
        return msgspec.json.decode(arguments, type=JsonObject)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Refusal(f"The arguments of a tool call are not a JSON object: {error}") from error


def digest(*parts: object) -> str:
    """Make a signature. It is a plain digest, so that one process can check those of another."""
    return hashlib.sha256(encode(parts)).hexdigest()[:24]


class PromptReader:
    """A reader fills a `Seen` in prompt order, and checks that each call is paired with a result."""

    def __init__(self, seen: Seen, rules: Rules, stream: bool) -> None:
        require(stream, "stream: the scripted model only streams.")
        self.seen = seen
        self.rules = rules
        self._unanswered: dict[str, str] = {}
        self._ids: set[str] = set()

    def block(self, content: object, ttl: int = 0, *, same_step: bool = False) -> None:
        blocks = self.seen.blocks
        step = blocks[-1].step + (not same_step) if blocks else 0
        blocks.append(Block(encode(content), ttl, step))

    def effort(self, effort: str | None) -> None:
        require(
            effort is None or effort in self.rules.efforts, f"This model does not support effort '{effort}'."
        )
        self.seen.effort = effort

    def tool(self, tool: Tool) -> None:
        _check_name(tool.name)
        require(tool.name not in self.seen.tools, f"Tool names must be unique: '{tool.name}'.")
        if problem := _schema_problem(tool.schema, self.seen.protocol == "anthropic-messages"):
            raise Refusal(f"Invalid schema for tool '{tool.name}': {problem}.", "invalid_function_parameters")
        self.seen.tools[tool.name] = tool

    def message(self, role: Role) -> Message:
        messages = self.seen.messages
        if not messages or messages[-1].role != role:
            if role != "tool":
                self.all_answered()
            messages.append(Message(role))
        return messages[-1]

    def system(self, text: str) -> None:
        if self.seen.messages:
            self.message("system").texts.append(text)
        else:
            self.seen.system += text

    def call(self, call_id: str, name: str, arguments: JsonObject) -> None:
        _check_name(name)
        message = self.message("assistant")
        taken = self._unanswered if self.seen.protocol in ("openai-chat", "gemini") else self._ids
        require(call_id not in taken, f"Tool call ids must be unique: '{call_id}'.")
        self._ids.add(call_id)
        self._unanswered[call_id] = name
        message.calls.append(Call(name, arguments, call_id))

    def result(self, call_id: str, content: str, is_error: bool = False) -> None:
        name = self._unanswered.pop(call_id, None)
        if name is None:
            raise Refusal(f"The tool result for '{call_id}' has no unanswered call just before it.")
        self.message("tool").results.append(Result(call_id, name, content, is_error))

    def all_answered(self) -> None:
        if self._unanswered:
            raise Refusal(f"Tool calls without results immediately after: {', '.join(self._unanswered)}.")

    def finish(self, overflow: str) -> Seen:
        require(self.seen.messages, "At least one message is required.")
        self.all_answered()
        window = self.rules.context_window
        if window is not None and (tokens := self.seen.input_tokens) > window:
            raise Refusal(overflow.format(tokens=tokens, window=window), "context_length_exceeded")
        return self.seen


def _check_name(name: str) -> None:
    require(_TOOL_NAME.fullmatch(name), f"Tool name '{name}' does not match {_TOOL_NAME.pattern}.")


def _schema_problem(schema: JsonObject, anthropic: bool) -> str | None:
    if schema.get("type") != "object":
        return 'the root must have type "object"'
    for keyword in ("oneOf", "anyOf", "allOf", *(() if anthropic else ("enum", "not"))):
        if keyword in schema:
            return f"{keyword} is not supported at the root"
    pending: list[Any] = [schema]
    while pending:
        node = pending.pop()
        if not isinstance(node, dict):
            continue
        kind = node.get("type")
        is_array = kind == "array" or (isinstance(kind, list) and "array" in kind)
        if is_array and not anthropic and "items" not in node:
            return "an array has no items"
        for keyword, value in node.items():
            if keyword in _ONE_SCHEMA:
                pending.append(value)
            elif keyword in _SCHEMA_LISTS and isinstance(value, list):
                pending += value
            elif keyword in _SCHEMA_MAPS and isinstance(value, dict):
                pending += value.values()
                if anthropic and keyword == "properties":
                    for name in value:
                        if not _PROPERTY_NAME.fullmatch(name):
                            return f"property '{name}' does not match {_PROPERTY_NAME.pattern}"
    return None
