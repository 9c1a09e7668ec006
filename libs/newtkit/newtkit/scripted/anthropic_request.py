"""Read and check a request to Anthropic's Messages API."""

import hashlib
import re
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from newtapi.base import JsonObject, encode
from newtkit.scripted import media
from newtkit.scripted.rules import PromptReader, Rules, Strict, digest, parse, require
from newtkit.scripted.seen import Seen, Tool

VERSIONS = ("2026-10-21", "2023-06-01")
EFFORT_BETA = "mid-conversation-output-config-2026-07-01"
BINDING_BETA = "thinking-binding-controls-2026-08-01"
MAX_MARKERS = 4

_CALL_ID = re.compile(r"[a-zA-Z0-9_-]+")
_IGNORED = {"diagnostics", "inference_geo", "metadata", "service_tier", "speed", "stop_sequences"}
_SAMPLING = {"temperature", "top_k", "top_p"}


class Marker(Strict):
    type: Literal["ephemeral"]
    ttl: Literal["5m", "1h"] = "5m"


class Markable(Strict, kw_only=True):
    cache_control: Marker | None = None


class Text(Markable, tag="text"):
    text: str


class Source(Strict):
    type: Literal["base64"]
    media_type: str
    data: str


class Image(Markable, tag="image"):
    source: Source


class Document(Image, tag="document"):
    pass


class ToolUse(Markable, tag="tool_use"):
    id: str
    name: str
    input: JsonObject


class ToolResult(Markable, tag="tool_result"):
    tool_use_id: str
    content: str | list[Text] = ""
    is_error: bool = False


class Thinking(Strict, tag="thinking"):
    thinking: str
    signature: str


class Redacted(Strict, tag="redacted_thinking"):
    data: str


class Definition(Markable):
    name: str
    input_schema: JsonObject
    description: str = ""
    type: Literal["custom"] = "custom"
    strict: bool = False
    eager_input_streaming: bool = False


class OutputConfig(Strict):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None


class Turn(Strict):
    role: Literal["user", "assistant", "system"]
    content: str | list[Text | Image | Document | ToolUse | ToolResult | Thinking | Redacted]
    output_config: OutputConfig | None = None


class BlockBinding(Strict):
    prefix_mismatch_behavior: Literal["error", "drop_block"] = "error"


class ThinkingConfig(Strict):
    type: Literal["adaptive", "enabled", "disabled"]
    budget_tokens: int | None = None
    display: str | None = None
    block_binding: BlockBinding | None = None


class Request(Struct):
    model: str
    max_tokens: Annotated[int, Meta(ge=1)]
    messages: list[Turn]
    stream: bool = False
    system: str | list[Text] = []
    tools: list[Definition] = []
    tool_choice: JsonObject = {}
    thinking: ThinkingConfig | None = None
    output_config: OutputConfig | None = None
    cache_control: Marker | None = None


def sign(conversation: str, previous: str, text: str) -> str:
    """Sign reasoning, tying it to the prompt before its message, and to the reasoning block before it."""
    link = digest(previous)
    return f"{conversation}.{link}.{digest(conversation, link, text)}"


def read(body: bytes, headers: dict[str, str], rules: Rules) -> Seen:
    version = headers.get("anthropic-version")
    require(not headers or version in VERSIONS, f"anthropic-version: must be one of {', '.join(VERSIONS)}.")
    request = parse(body, Request, _IGNORED | _SAMPLING if version == "2023-06-01" else _IGNORED)
    seen = Seen(
        protocol="anthropic-messages",
        model=request.model,
        headers=headers,
        body=body,
        max_tokens=request.max_tokens,
    )
    return _Reader(seen, rules, request).read()


class _Reader(PromptReader):
    def __init__(self, seen: Seen, rules: Rules, request: Request) -> None:
        super().__init__(seen, rules, request.stream)
        self.request = request
        self.conversation = hashlib.sha256()  # This hashes every block so far, except reasoning.
        self.before_step = ""  # This is the hash as it was where the current assistant message began.
        self.signature = ""  # This is the signature of the last reasoning block.
        self.last_kind: type = Text
        self.next_effort: str | None = None

    def read(self) -> Seen:
        request, seen = self.request, self.seen
        self.settings()
        for tool in request.tools:
            self.tool(Tool(tool.name, tool.description, tool.input_schema))
            self.add("tool", tool)
        for text in [Text(request.system)] if isinstance(request.system, str) else request.system:
            self.system(_not_blank(text))
            self.add("system", text)
        first_message, effort = len(seen.blocks), encode([seen.effort, request.thinking])
        for turn in request.messages:
            self.turn(turn)
        if seen.messages:
            self.all_answered()
            require(seen.messages[-1].role != "assistant", "The conversation must end with a user message.")
            seen.blocks[first_message].salt += encode(request.tool_choice)
            seen.blocks[0 if self.rules.effort_misses_system else first_message].salt += effort
            self.markers()
        seen.binding = (self.conversation.hexdigest()[:24], self.signature)
        return self.finish("prompt is too long: {tokens} tokens > {window} maximum")

    def settings(self) -> None:
        request, thinking = self.request, self.request.thinking
        self.effort(request.output_config.effort if request.output_config else None)
        forced = request.tool_choice.get("type") in ("any", "tool")
        require(self.rules.forced_tool_choice or not forced, "tool_choice: this model cannot be forced.")
        if thinking is None:
            return
        require(thinking.type == self.rules.thinking, f"thinking.type: '{thinking.type}' is not supported.")
        if thinking.type == "enabled":
            budget = thinking.budget_tokens or 0
            require(1024 <= budget < request.max_tokens, "budget_tokens: from 1024 to below max_tokens.")
        else:
            require(thinking.budget_tokens is None, "budget_tokens: not taken with adaptive thinking.")
        if thinking.block_binding:
            self.beta(BINDING_BETA)

    def beta(self, name: str) -> None:
        headers = self.seen.headers
        require(not headers or name in headers.get("anthropic-beta", ""), f"This needs the beta {name}.")

    def add(self, role: str, block: Markable) -> None:
        marker, kind = block.cache_control, type(block)
        in_run = kind is self.last_kind and kind in (ToolUse, ToolResult)
        self.block((role, replace(block, cache_control=None)), lifetime(marker), same_step=in_run)
        self.conversation.update(self.seen.blocks[-1].data)
        self.last_kind = kind

    def turn(self, turn: Turn) -> None:
        role = turn.role
        if role == "system":
            self.change_effort(turn)
            return
        require(turn.output_config is None, "output_config: only a system message takes it.")
        require(turn.content, "messages: content must not be empty.")
        if role == "assistant" and not (self.seen.messages and self.seen.messages[-1].role == "assistant"):
            self.before_step = self.conversation.hexdigest()[:24]
        for block in [Text(turn.content)] if isinstance(turn.content, str) else turn.content:
            match block:
                case Text():
                    self.message(role).texts.append(_not_blank(block))
                    if role == "user" and self.next_effort:
                        self.effort(self.next_effort)
                    self.add(role, block)
                case Image(source=source):
                    require(role == "user", "Images and documents belong in user messages.")
                    allowed = media.PDF if isinstance(block, Document) else media.IMAGES
                    media.take(self, source.media_type, source.data, allowed, lifetime(block.cache_control))
                    self.conversation.update(self.seen.blocks[-1].data)
                case ToolResult():
                    require(role == "user", "tool_result blocks belong in user messages.")
                    self.tool_result(block)
                case ToolUse():
                    require(role == "assistant", "tool_use blocks belong in assistant messages.")
                    require(
                        _CALL_ID.fullmatch(block.id),
                        f"tool_use.id '{block.id}' must match {_CALL_ID.pattern}.",
                    )
                    self.call(block.id, block.name, block.input)
                    self.add(role, block)
                case Thinking() | Redacted():
                    require(role == "assistant", "thinking blocks belong in assistant messages.")
                    self.reasoning(block)

    def change_effort(self, turn: Turn) -> None:
        """Note a change of effort, which takes effect at the next user text."""
        self.beta(EFFORT_BETA)
        require(turn.output_config and not turn.content, "A system message takes only output_config.")
        self.all_answered()
        self.next_effort = turn.output_config.effort if turn.output_config else None
        self.block(turn)
        self.conversation.update(self.seen.blocks[-1].data)

    def tool_result(self, block: ToolResult) -> None:
        content, marker = block.content, block.cache_control
        if isinstance(content, list):
            require(
                not any(text.cache_control for text in content[:-1]), "Put the marker on the tool_result."
            )
            marker = marker or (content[-1].cache_control if content else None)
            content = "".join(map(_not_blank, content))
        require(content or not block.is_error, "tool_result: content cannot be empty if is_error is true.")
        self.result(block.tool_use_id, content, block.is_error)
        self.add("user", replace(block, content=content, cache_control=marker))

    def reasoning(self, block: Thinking | Redacted) -> None:
        text, signature = (
            (block.thinking, block.signature) if isinstance(block, Thinking) else ("", block.data)
        )
        conversation, link, seal = [*signature.split(".", 2), "", ""][:3]
        require(seal == digest(conversation, link, text), "Invalid `signature` in `thinking` block.")
        # Earlier reasoning blocks may have been removed, so the first one here need not link to anything.
        bound = conversation == self.before_step and (not self.signature or link == digest(self.signature))
        binding = self.request.thinking.block_binding if self.request.thinking else None
        if not bound and binding and binding.prefix_mismatch_behavior == "drop_block":
            return
        require(bound, "Invalid `signature` in `thinking` block: it is bound to a different conversation.")
        self.signature = signature
        self.message("assistant").reasoning.append(text)
        self.block(block)
        self.last_kind = Thinking

    def markers(self) -> None:
        seen = self.seen
        if self.request.cache_control and not seen.blocks[-1].ttl:
            seen.automatic_marker = {len(seen.blocks) - 1: lifetime(self.request.cache_control)}
        lifetimes = [*seen.markers.values(), *seen.automatic_marker.values()]
        require(
            len(lifetimes) <= MAX_MARKERS,
            f"A maximum of {MAX_MARKERS} blocks with cache_control may be provided. Found {len(lifetimes)}.",
        )
        require(lifetimes == sorted(lifetimes, reverse=True), "A 1h cache_control must not follow a 5m one.")


def lifetime(marker: Marker | None) -> int:
    return 0 if marker is None else 3600 if marker.ttl == "1h" else 300


def _not_blank(block: Text) -> str:
    require(block.text.strip(), "Text content blocks must contain non-whitespace text.")
    return block.text
