"""Write requests in `gemini`, which the Gemini API and Vertex both speak."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from newt_provider_client.wire.clouds import vertex_model
from newt_provider_client.wire.dialect import FOREIGN_SIGNATURE, Dialect, Head, Piece, elements, result_text
from newt_provider_client.wire.gemini_reader import GeminiReader
from newt_provider_client.wire.names import Names, call_id, identifier
from newt_provider_client.wire.schemas import acceptable
from newtapi.content import Text, ToolCall, ToolResult
from newtcore.codec import JsonObject, encode, restore
from newtcore.ports.model import ModelRequest
from newtcore.prompt.layers import ToolDefinition
from newtcore.prompt.messages import Message, Reasoning

_MODEL_OPENING = b'{"role":"model","parts":['
# The host accepts a call only after a user's message or a result. So a conversation that starts with the
# model's message gets this in front.
_BEGINNING = Piece(encode({"role": "user", "parts": [{"text": "(The conversation begins.)"}]}))


class Gemini(Dialect):
    query = {"alt": "sse"}
    reader = GeminiReader

    def path(self, base: str) -> str:
        model = self.route.model.removeprefix("models/")
        if self.route.host == "vertex":
            return f"{vertex_model(base, 'google', model)}:streamGenerateContent"
        base = re.sub(r"/models(/[^/]*)?$", "", base)
        version = "" if re.search(r"/v1\w*$", base) else "/v1beta"
        return f"{base}{version}/models/{quote(model, safe='')}:streamGenerateContent"

    def _envelope(self) -> JsonObject:
        return {}

    def _options(self, request: ModelRequest) -> JsonObject:
        config: JsonObject = {"maxOutputTokens": self.cap(request)}
        # The host refuses a budget and a level together.
        if thinking := self.route.thinking:
            config["thinkingConfig"] = {"thinkingBudget": -1 if thinking == "adaptive" else thinking}
        elif effort := self._effort(request):
            config["thinkingConfig"] = {"thinkingLevel": effort.upper()}
        return {"generationConfig": config}

    def _tool(self, tool: ToolDefinition) -> JsonObject:
        schema = acceptable(tool.schema, self.route.drop_schema_keywords)
        return {
            "name": identifier(tool.name),
            "description": tool.description,
            "parametersJsonSchema": schema,
        }

    def _tools(self, tools: Sequence[ToolDefinition]) -> list[JsonObject]:
        return [{"functionDeclarations": super()._tools(tools)}]

    def _names(self, tools: Sequence[ToolDefinition]) -> Names:
        return Names((tool.name for tool in tools), wire_name=identifier)

    def _system(self, text: str) -> Piece:
        return Piece(encode({"text": text}) if text.strip() else b"")

    def _messages(self, messages: Sequence[Message], names: Names, in_scratch: bool) -> list[Piece]:
        """Write the messages, with results in the order of their calls, which is how the host pairs them."""
        pieces = []
        calls: list[ToolCall] = []
        for message in messages:
            if message.role == "assistant":
                calls = [part for part in message.parts if type(part) is ToolCall]
            elif results := {part.call_id: part for part in message.parts if type(part) is ToolResult}:
                answered = [self._result(call, results[call.id]) for call in calls if call.id in results]
                pieces.append(_content("user", answered))
            pieces.append(self._message(message, names, in_scratch))
        return pieces

    def _result(self, call: ToolCall, result: ToolResult) -> JsonObject:
        response = {"error" if result.is_error else "output": result_text(result)}
        return {"functionResponse": self._id(call) | {"name": identifier(call.name), "response": response}}

    def _id(self, call: ToolCall) -> JsonObject:
        """Return the call's `id` field. Gemini 3 needs it, but Vertex has refused it for earlier models."""
        refused = self.route.host == "vertex" and re.search(r"gemini-[12]\.", self.route.model)
        return {} if refused else {"id": call_id(call.id, 64)}

    def _message(self, message: Message, names: Names, in_scratch: bool) -> Piece:
        parts: list[JsonObject] = []
        signature: JsonObject = {}  # A signature belongs to the part that follows it.
        for part in message.parts:
            if type(part) is Reasoning:
                signature = restore(part.data.encode(), JsonObject)
                continue
            if type(part) is ToolCall:
                name, arguments = names.to_wire(part)
                parts.append({"functionCall": self._id(part) | {"name": name, "args": arguments}} | signature)
            elif type(part) is Text and part.text.strip():
                parts.append({"text": part.text} | signature)
            signature = {}
        if media := message.media:
            parts.append({"inlineData": {"mimeType": media.media_type, "data": media.data}})
        if in_scratch and (first_call := next((part for part in parts if "functionCall" in part), None)):
            first_call.setdefault("thoughtSignature", FOREIGN_SIGNATURE)
        return _content("model" if message.role == "assistant" else "user", parts)

    def _join(self, pieces: Sequence[Piece]) -> Piece:
        """Merge the model's adjacent messages, since a call may not follow another message of the model."""
        pieces = [piece for piece in pieces if piece.data]
        joined: list[bytes] = []
        for at, piece in enumerate(pieces):
            if at and pieces[at - 1].closes == piece.opens == "model":
                joined[-1] = joined[-1].removesuffix(b"]}")
                joined.append(piece.data.removeprefix(_MODEL_OPENING))
            else:
                joined.append(piece.data)
        return Piece(b",".join(joined), 0, pieces[0].opens, pieces[-1].closes) if pieces else Piece(b"")

    def _conversation(self, request: ModelRequest, head: Head) -> list[bytes]:
        pieces = self._pieces(request, head)
        contents = self._join(pieces[2:])
        opening = [_BEGINNING] if contents.opens == "model" else []
        body = (
            [b',"systemInstruction":{"parts":[', *system, b"]}"] if (system := elements(pieces[:2])) else []
        )
        return [*body, b',"contents":[', *elements([*opening, contents]), b"]"]


def _content(role: str, parts: list[JsonObject]) -> Piece:
    return Piece(encode({"role": role, "parts": parts}) if parts else b"", 0, role, role)
