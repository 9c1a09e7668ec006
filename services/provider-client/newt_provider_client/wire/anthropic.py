"""Write requests in `anthropic-messages`."""

import re
from collections.abc import Sequence
from typing import ClassVar

from msgspec import Raw

from newt_provider_client.wire.anthropic_reader import AnthropicReader
from newt_provider_client.wire.dialect import (
    Dialect,
    Head,
    Piece,
    elements,
    mark_for_claude,
    result_text,
)
from newt_provider_client.wire.names import Names, call_id, property_name, tool_name
from newt_provider_client.wire.reader import Reader
from newt_provider_client.wire.schemas import acceptable
from newtapi.content import Text, ToolCall, ToolResult
from newtcore.codec import JsonObject, encode
from newtcore.ports.model import ModelRequest
from newtcore.prompt.layers import ToolDefinition
from newtcore.prompt.messages import Message, Reasoning

_MIN_THINKING = 1024


class Anthropic(Dialect):
    headers = {"anthropic-version": "2023-06-01"}
    reader: ClassVar[type[Reader]] = AnthropicReader

    def path(self, base: str) -> str:
        return re.sub(r"(/v1)*(/messages)?$", "", base, count=1) + "/v1/messages"

    def _options(self, request: ModelRequest) -> JsonObject:
        options: JsonObject = {"max_tokens": self.cap(request)}
        if effort := self._effort(request):
            options["output_config"] = {"effort": effort}
        thinking = self.route.thinking
        if thinking == "adaptive":
            options["thinking"] = {"type": "adaptive"}
        elif thinking and (budget := min(thinking, self.cap(request) - 1)) >= _MIN_THINKING:
            options["thinking"] = {"type": "enabled", "budget_tokens": budget}
        return options

    def _tool(self, tool: ToolDefinition) -> JsonObject:
        schema = acceptable(tool.schema, self.route.drop_schema_keywords, property_name)
        return {"name": tool_name(tool.name), "description": tool.description, "input_schema": schema}

    def _names(self, tools: Sequence[ToolDefinition]) -> Names:
        properties: set[str] = set()

        def note(name: str) -> str:
            properties.add(name)
            return name

        for tool in tools:
            acceptable(tool.schema, self.route.drop_schema_keywords, note)
        return Names((tool.name for tool in tools), properties)

    def _system(self, text: str) -> Piece:
        if not text.strip():
            return Piece(b"")
        data = encode({"type": "text", "text": text})
        return Piece(data, len(data) - len(b"}"))

    def _message(self, message: Message, names: Names, in_scratch: bool) -> Piece:
        """Write one message.

        The host itself merges adjacent messages of one role, so each is written alone.
        """
        results: list[object] = []
        blocks: list[object] = []
        for part in message.parts:
            if type(part) is ToolResult:
                result: JsonObject = {
                    "type": "tool_result",
                    "tool_use_id": call_id(part.call_id, 64),
                    "content": result_text(part),
                }
                results.append(result | {"is_error": True} if part.is_error else result)
            elif type(part) is ToolCall:
                name, arguments = names.to_wire(part)
                blocks.append(
                    {"type": "tool_use", "id": call_id(part.id, 64), "name": name, "input": arguments}
                )
            elif type(part) is Reasoning:
                blocks.append(Raw(part.data))
            elif type(part) is Text and part.text.strip():
                blocks.append({"type": "text", "text": part.text})
        if media := message.media:
            kind = "document" if media.media_type == "application/pdf" else "image"
            source = {"type": "base64", "media_type": media.media_type, "data": media.data}
            blocks.append({"type": kind, "source": source})
        if not results and not blocks:
            return Piece(b"")
        data = encode({"role": message.role, "content": results + blocks})
        return Piece(data, len(data) - len(b"}]}"))

    def _conversation(self, request: ModelRequest, head: Head) -> list[bytes]:
        prompt = request.prompt
        pieces = self._pieces(request, head)
        if self.route.cache_markers is not False:
            mark_for_claude(prompt, pieces, self.route.caches_for_an_hour(request.long_cache))
        body = [b',"system":[', *system, b"]"] if (system := elements(pieces[:2])) else []
        return [*body, b',"messages":[', *elements(pieces[2:]), b"]"]
