"""Write requests in `openai-chat`, the protocol of most compatible hosts."""

from collections.abc import Sequence

from newt_provider_client.wire.chat_reader import ChatReader
from newt_provider_client.wire.dialect import (
    FOREIGN_SIGNATURE,
    Dialect,
    Head,
    Piece,
    data_url,
    elements,
    mark_for_claude,
    openai_path,
    pdf_fields,
    result_text,
)
from newt_provider_client.wire.names import Names, call_id, short_call_id, tool_name
from newt_provider_client.wire.schemas import acceptable
from newtapi.content import Text, ToolCall, ToolResult
from newtcore.codec import JsonObject, encode, restore
from newtcore.ports.model import ModelRequest
from newtcore.prompt.layers import ToolDefinition
from newtcore.prompt.messages import Media, Message, Reasoning
from newtinfra.settings.routes import MEDIA_KINDS

_UNSIGNED = {"google": {"thought_signature": FOREIGN_SIGNATURE}}
# Chat templates that need roles to alternate do not count tool calls and results. So this filler from the
# assistant goes between a result and a user's message.
_AFTER_RESULTS = b',{"role":"assistant","content":"Noted."},'


class Chat(Dialect):
    reader = ChatReader

    def path(self, base: str) -> str:
        return openai_path(base, "/chat/completions")

    @property
    def _marks(self) -> bool:
        """Return True if Claude's cache markers are sent.

        A marker goes on a content part, and the messages that `alternate_roles` merges are plain strings
        without parts.
        """
        return bool(self.route.cache_markers) and not self.route.alternate_roles

    def _options(self, request: ModelRequest) -> JsonObject:
        options: JsonObject = {self.route.max_tokens_field: self.cap(request)}
        if self.route.stream_usage:
            options["stream_options"] = {"include_usage": True}
        if effort := self._effort(request):
            options["reasoning_effort"] = effort
        return options | self._cache_key(request, "none")

    def _tool(self, tool: ToolDefinition) -> JsonObject:
        schema = acceptable(tool.schema, self.route.drop_schema_keywords)
        function = {"name": tool_name(tool.name), "description": tool.description, "parameters": schema}
        return {"type": "function", "function": function}

    def _system(self, text: str) -> Piece:
        """Write system text as a content part if markers are sent, or else as the inside of a JSON string.

        The caller joins such strings into one, since many chat templates accept only one system text.
        """
        if self._marks:
            data = encode({"type": "text", "text": text})
            return Piece(data, len(data) - len(b"}")) if text.strip() else Piece(b"")
        return Piece(encode(text)[1:-1])

    def _conversation(self, request: ModelRequest, head: Head) -> list[bytes]:
        pieces = self._pieces(request, head)
        if self._marks:
            mark_for_claude(request.prompt, pieces, self.route.caches_for_an_hour(request.long_cache))
        instructions, suffix, *messages = pieces
        body = [b',"messages":[']
        if self._marks and (system := elements([instructions, suffix])):
            body += (b'{"role":"system","content":[', *system, b"]},")
        elif instructions.data or suffix.data:
            body += (b'{"role":"system","content":"', instructions.data, suffix.data, b'"},')
        if self.route.alternate_roles:
            messages = [self._join(messages)]
            if any(message.media for message in request.prompt.scratch):
                messages = [_users_joined(messages[0])]
        return [*body, *elements(messages), b"]"]

    def _id(self, real: str) -> str:
        return short_call_id(real) if self.route.short_call_ids else call_id(real, 40)

    def _message(self, message: Message, names: Names, in_scratch: bool) -> Piece:
        texts = [part.text for part in message.parts if type(part) is Text and part.text.strip()]
        if message.role == "assistant":
            items = self._assistant(message, "\n\n".join(texts), names, in_scratch)
        else:
            items = [
                {"role": "tool", "tool_call_id": self._id(part.call_id), "content": result_text(part)}
                for part in message.parts
                if type(part) is ToolResult
            ]
            if message.media:
                parts = [*_parts("\n\n".join(texts)), self._media(message.media)]
                items.append({"role": "user", "content": parts})
            elif texts:
                items.append({"role": "user", "content": "\n\n".join(texts)})
        if self.route.alternate_roles:
            return self._join([Piece(encode(item), 0, item["role"], item["role"]) for item in items])
        if self._marks:
            return self._join([_markable(item) for item in items])
        return Piece(encode(items)[1:-1])

    def _media(self, media: Media) -> JsonObject:
        kind = MEDIA_KINDS[media.media_type]
        if kind == "image":
            return {"type": "image_url", "image_url": {"url": data_url(media)}}
        if kind != "pdf":
            return {"type": "input_audio", "input_audio": {"data": media.data, "format": kind}}
        if self.route.pdf_part == "document_url":
            return {"type": "document_url", "document_url": data_url(media)}
        return {"type": "file", "file": pdf_fields(media)}

    def _assistant(self, message: Message, text: str, names: Names, in_scratch: bool) -> list[JsonObject]:
        route = self.route
        state: JsonObject = {}
        calls: list[JsonObject] = []
        for part in message.parts:
            if type(part) is Reasoning:
                state |= restore(part.data.encode(), JsonObject)
            elif type(part) is ToolCall:
                name, arguments = names.to_wire(part)
                function = {"name": name, "arguments": encode(arguments).decode()}
                calls.append({"id": self._id(part.id), "type": "function", "function": function})
                if "extra_content" in state:
                    calls[-1]["extra_content"] = state.pop("extra_content")
        if not text and not calls:
            return []
        item: JsonObject = {"role": "assistant"}
        if text or route.alternate_roles:
            item["content"] = text
        if calls:
            item["tool_calls"] = calls
            if in_scratch and route.thought_signatures:
                calls[0].setdefault("extra_content", _UNSIGNED)
        # History keeps no reasoning, but hosts that want it back require the field on every message. The
        # exception is a message that may be merged with the next, which must end with its content.
        if route.echo_reasoning != "none" and (calls or not route.alternate_roles):
            item[route.echo_reasoning] = state.get("text", route.blank_reasoning)
            item.setdefault("content", None)  # DeepSeek's schema requires it, also beside calls.
        if "reasoning_details" in state:
            item["reasoning_details"] = state["reasoning_details"]
        return [item]

    def _join(self, pieces: Sequence[Piece]) -> Piece:
        if not self.route.alternate_roles:
            return super()._join(pieces)
        joined: list[bytes] = []
        opens = closes = ""
        for piece in pieces:
            if not piece.data:
                continue
            start = b'{"role":"%b","content":"' % closes.encode()
            if not joined:
                opens = piece.opens
                joined.append(piece.data)
            elif (
                piece.opens == closes != "tool"
                and joined[-1].endswith(b'"}')
                and piece.data.startswith(start)
            ):
                # Both are `{"role":…,"content":"…"`, and the first has no other fields, so merge the two
                # strings.
                joined[-1] = joined[-1][:-2]
                joined += (b"\\n\\n", piece.data.removeprefix(start))
            else:
                joined += (_AFTER_RESULTS if (closes, piece.opens) == ("tool", "user") else b",", piece.data)
            closes = piece.closes
        return Piece(b"".join(joined), 0, opens, closes)


def _markable(item: JsonObject) -> Piece:
    """Write a message so that it ends with its text as a content part, which can take a cache marker."""
    if not isinstance(item.get("content"), str):
        return Piece(encode(item))
    text = item.pop("content")
    data = encode(item | {"content": [{"type": "text", "text": text}]})
    return Piece(data, len(data) - len(b"}]}"))


def _parts(content: str | list[JsonObject]) -> list[JsonObject]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _users_joined(messages: Piece) -> Piece:
    """Join neighbouring messages of the user where one holds media, which `Chat._join` leaves apart."""
    joined: list[JsonObject] = []
    for item in restore(b"[%b]" % messages.data, list[JsonObject]):
        if joined and joined[-1]["role"] == item["role"] == "user":
            joined[-1]["content"] = _parts(joined[-1]["content"]) + _parts(item["content"])
        else:
            joined.append(item)
    return Piece(encode(joined)[1:-1])
