"""Write requests in `openai-responses`."""

from msgspec import Raw

from newt_provider_client.wire.dialect import (
    Dialect,
    Head,
    Piece,
    anchors,
    data_url,
    elements,
    openai_path,
    pdf_fields,
    result_text,
)
from newt_provider_client.wire.names import Names, call_id, tool_name
from newt_provider_client.wire.responses_reader import ResponsesReader
from newt_provider_client.wire.schemas import acceptable
from newtapi.content import Text, ToolCall, ToolResult
from newtcore.codec import JsonObject, encode
from newtcore.ports.model import ModelRequest
from newtcore.prompt.layers import ToolDefinition
from newtcore.prompt.messages import Media, Message, Reasoning
from newtinfra.settings.routes import LEAST_OUTPUT_CAP

_MARKER = b',"prompt_cache_breakpoint":{"mode":"explicit"}'


class Responses(Dialect):
    reader = ResponsesReader

    def path(self, base: str) -> str:
        return openai_path(base, "/responses")

    def cap(self, request: ModelRequest) -> int:
        return max(LEAST_OUTPUT_CAP, request.max_output_tokens)

    def _options(self, request: ModelRequest) -> JsonObject:
        options: JsonObject = {"max_output_tokens": self.cap(request), "store": False}
        if self.route.encrypted_reasoning:
            options["include"] = ["reasoning.encrypted_content"]
        if (effort := self._effort(request)) and not self.route.effort_updates:
            options["reasoning"] = {"effort": effort}
        if self.route.cache_ttl:
            options["prompt_cache_options"] = {"ttl": self.route.cache_ttl}
        # Requests with different keys share no cache, so all of an agent's sessions use one key.
        return options | self._cache_key(request, "agent")

    def _tool(self, tool: ToolDefinition) -> JsonObject:
        return {
            "type": "function",
            "name": tool_name(tool.name),
            "description": tool.description,
            "parameters": acceptable(tool.schema, self.route.drop_schema_keywords),
            "strict": False,  # Otherwise the host makes every optional field required.
        }

    def _system(self, text: str) -> Piece:
        if not text.strip():
            return Piece(b"")
        data = encode(_input(text))
        return Piece(data, len(data) - len(b"}"))

    def _message(self, message: Message, names: Names, in_scratch: bool) -> Piece:
        if message.role == "assistant":
            return Piece(encode(_output_items(message, names))[1:-1])
        items: list[JsonObject] = [
            {
                "type": "function_call_output",
                "call_id": call_id(part.call_id, 64),
                "output": [_input(result_text(part))],
            }
            for part in message.parts
            if type(part) is ToolResult
        ]
        content = [_input(part.text) for part in message.parts if type(part) is Text and part.text.strip()]
        if message.media:
            content.append(_media(message.media))
        if content:
            items.append({"type": "message", "role": "user", "content": content})
        data = encode(items)[1:-1]
        return Piece(data, len(data) - len(b"}]}") if data else 0)

    def _conversation(self, request: ModelRequest, head: Head) -> list[bytes]:
        pieces = self._pieces(request, head)
        if self.route.cache_markers is not False:
            # The host itself puts a marker at the end of the prompt.
            for at in anchors(request.prompt, pieces):
                pieces[at] = pieces[at].marked(_MARKER)
        if self.route.effort_updates and (effort := self._effort(request)):
            # This goes last, so that a change of effort does not invalidate any cache entry.
            pieces.append(Piece(encode({"type": "configuration_update", "reasoning": {"effort": effort}})))
        body = [b',"input":[']
        if system := elements(pieces[:2]):
            body += (b'{"type":"message","role":"developer","content":[', *system, b"]},")
        return [*body, *elements(pieces[2:]), b"]"]


def _input(text: str) -> JsonObject:
    return {"type": "input_text", "text": text}


def _media(media: Media) -> JsonObject:
    if media.media_type == "application/pdf":
        return {"type": "input_file"} | pdf_fields(media)
    return {"type": "input_image", "image_url": data_url(media), "detail": "auto"}


def _output_items(message: Message, names: Names) -> list[object]:
    """Return the model's items without ids.

    The host accepts an id only along with its reasoning item, which history does not keep.
    """
    items: list[object] = []
    for part in message.parts:
        if type(part) is ToolCall:
            name, arguments = names.to_wire(part)
            items.append(
                {
                    "type": "function_call",
                    "call_id": call_id(part.id, 64),
                    "name": name,
                    "arguments": encode(arguments).decode(),
                }
            )
        elif type(part) is Reasoning:
            items.append(Raw(part.data))
        elif type(part) is Text and part.text.strip():
            item = {"type": "message", "role": "assistant", "content": part.text}
            items.append(item | {"phase": part.phase} if part.phase else item)
    return items
