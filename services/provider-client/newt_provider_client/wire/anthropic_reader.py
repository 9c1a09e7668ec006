"""Read replies in `anthropic-messages`."""

from typing import Any

import msgspec

from newt_provider_client.failure import Failure
from newt_provider_client.wire.errors import from_stream
from newt_provider_client.wire.reader import (
    EventPart,
    RawCall,
    Reader,
    SentRequest,
    Stop,
    argument_text,
    count,
    stop_for,
)
from newtapi.content import Text
from newtapi.records import Usage
from newtcore.codec import JsonObject
from newtcore.ports.model import ModelListener
from newtcore.prompt.messages import Reasoning

_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("end_turn", "tool_use", "stop_sequence"), "complete"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "cut"),
    "refusal": "refused",
}


class _Writes(EventPart):
    ephemeral_1h_input_tokens: int | None = None


class _Usage(EventPart):
    cache_creation: _Writes | None = None
    input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens: int | None = None


class _Message(EventPart):
    id: str | None = None
    usage: _Usage | None = None


class _Delta(EventPart):
    text: str | None = None
    partial_json: str | None = None
    thinking: str | None = None
    signature: str | None = None
    stop_reason: str | None = None


class _Event(EventPart):
    type: str = ""
    index: int = 0
    delta: _Delta | None = None
    content_block: JsonObject | None = None
    message: _Message | None = None
    usage: _Usage | None = None
    error: Any = None


class _Block(msgspec.Struct):
    start: JsonObject
    fragments: list[str] = []
    signature: list[str] = []

    def given(self, field: str) -> str:
        value = self.start.get(field)
        return value if isinstance(value, str) else ""


class AnthropicReader(Reader):
    decoder = msgspec.json.Decoder(_Event)
    needed = (None, "message_start", "content_block_start", "content_block_delta", "message_delta", "error")

    def __init__(self, sent: SentRequest, listener: ModelListener) -> None:
        super().__init__(sent, listener)
        self._message_id: str | None = None
        self._blocks: list[_Block] = []
        self._open: dict[int, _Block] = {}
        self._counts: dict[str, int] = {}

    def _take(self, event: _Event) -> None:
        match event.type:
            case "content_block_delta" if event.delta is not None:
                self._add(event.index, event.delta)
            case "content_block_start" if event.content_block is not None:
                self._begin()
                block = self._open[event.index] = _Block(event.content_block)
                self._blocks.append(block)
                if text := block.given("text"):
                    self._say(text)
            case "message_start" if event.message is not None:
                # A proxy that retries without telling us appends its second try to the first.
                if self._blocks and event.message.id != self._message_id:
                    raise Failure("transient", "the stream began a second reply inside the first")
                self._message_id = event.message.id
                self._count(event.message.usage)
                self._counts.pop("output_tokens", None)  # Here the host has counted only a token or two.
            case "message_delta":
                self._count(event.usage)
                if reason := event.delta and event.delta.stop_reason:
                    self._stop = stop_for(reason, _STOPS)
            case "message_stop":
                self._stop = self._stop or "complete"
                self.ended = True
            case "error" | "" if event.type or event.error:
                raise from_stream(event.error)

    def _add(self, index: int, delta: _Delta) -> None:
        block = self._open.get(index)
        if block is None:
            raise Failure("transient", "the stream adds to a block that it never started")
        if delta.text:
            block.fragments.append(delta.text)
            self._say(delta.text)
        elif fragment := delta.partial_json or delta.thinking:
            block.fragments.append(fragment)
        elif delta.signature:
            block.signature.append(delta.signature)

    def _count(self, usage: _Usage | None) -> None:
        if usage is not None:
            reported = msgspec.structs.asdict(usage)
            if (writes := reported.pop("cache_creation")) and writes.ephemeral_1h_input_tokens is not None:
                self.hour_write_tokens = count(writes.ephemeral_1h_input_tokens)
            self._counts |= {name: count(tokens) for name, tokens in reported.items() if tokens is not None}

    def _output(self) -> list[Text | Reasoning | RawCall]:
        output: list[Text | Reasoning | RawCall] = []
        for block in self._blocks:
            match block.given("type"):
                case "text":
                    output.append(Text(block.given("text") + "".join(block.fragments)))
                case "tool_use":
                    fragments = block.fragments or [argument_text(block.start.get("input") or None)]
                    output.append(RawCall(block.given("id"), block.given("name"), fragments))
                case "redacted_thinking":
                    output.append(self._state(block.start))
                # Thinking that was cut before its signature cannot be sent back.
                case "thinking" if signature := "".join(block.signature) or block.given("signature"):
                    thinking = block.given("thinking") + "".join(block.fragments)
                    output.append(self._state(block.start | {"thinking": thinking, "signature": signature}))
        return output

    def usage(self) -> Usage:
        counts = self._counts
        read, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
        total = count(counts.get("input_tokens"), read, written)
        return Usage(total, read, written, counts.get("output_tokens", 0))
