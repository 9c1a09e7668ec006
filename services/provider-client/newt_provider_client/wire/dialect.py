"""Turn a prompt into a request body, in the way that all protocols share.

The shared prefix, each block of history and a turn's scratch so far are rendered once and kept as bytes. A
call encodes only what is new, and joins that to the kept bytes. Each piece records the offset at which a
cache marker can be inserted, so one rendering serves both with and without a marker.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from hashlib import sha256
from itertools import takewhile
from operator import attrgetter
from typing import Any, ClassVar

import msgspec
from cachetools import FIFOCache

from newt_provider_client.wire.names import Names
from newt_provider_client.wire.reader import Reader
from newtapi.content import Text, ToolResult
from newtcore.codec import JsonObject, encode, restore
from newtcore.ports.model import ModelRequest
from newtcore.prompt.layers import Prompt, Shared, ToolDefinition, show_block
from newtcore.prompt.messages import Media, Message
from newtinfra.settings.routes import Route

CACHE_BYTES = 64 << 20
_SCRATCH_BYTES = 8 << 20  # Each route keeps this much rendered scratch.
_ENTRY_BYTES = 400  # Python needs about this many bytes for an entry, apart from its text.
# Anthropic and OpenAI look for a cache entry up to 20 content blocks before a marker.
_LOOK_BACK = 18
_CLAUDE_MARKER = b',"cache_control":{"type":"ephemeral"}'
_CLAUDE_HOUR_MARKER = b',"cache_control":{"type":"ephemeral","ttl":"1h"}'
_CLAUDE_MAX_MARKERS = 4
# Gemini takes this in place of the signature of a call that another model made.
FOREIGN_SIGNATURE = "skip_thought_signature_validator"


class Piece(msgspec.Struct, frozen=True, gc=False):
    """A piece holds some elements of a JSON array, without its brackets."""

    data: bytes
    mark: int = 0  # This is the last offset at which a cache marker may go, or 0 if there is none.
    # These are the roles of the first and last message, for protocols that must merge adjacent ones.
    opens: str = ""
    closes: str = ""

    def marked(self, marker: bytes) -> "Piece":
        return Piece(b"".join((self.data[: self.mark], marker, self.data[self.mark :])))


class Head(msgspec.Struct, frozen=True):
    """A head holds an agent's tools and instructions, rendered for one route."""

    tools: bytes  # This is the body's `tools` member with the comma before it, or empty.
    instructions: Piece
    names: Names


class _Entry(msgspec.Struct, frozen=True):
    rendered: Any
    size: int


class _Scratch(msgspec.Struct, frozen=True):
    """This holds the turn's messages as rendered for the last call, which the next call only adds to."""

    names: Names
    messages: tuple[Message, ...]
    pieces: list[Piece]
    size: int

    def is_continued_by(self, messages: tuple[Message, ...], names: Names) -> bool:
        """Return True if `messages` repeats the rendered ones, and then starts a new step.

        A step is never rendered in two parts, because some protocols need a call to render its result.
        """
        count = len(self.messages)
        starts_a_step = count < len(messages) and messages[count].role == "assistant"
        return starts_a_step and names is self.names and messages[:count] == self.messages


_Key = tuple["Dialect", object, bytes]  # The middle item is whatever else the rendering depends on.
# Each call looks up every block, and an LRU cache would spend most of that time on keeping its order.
Cache = FIFOCache[_Key, _Entry]


def new_cache(size: int = CACHE_BYTES) -> Cache:
    return FIFOCache(size, getsizeof=lambda entry: entry.size)


class Dialect(ABC):
    """A dialect writes one route's requests in its protocol, and names the reader for its replies."""

    headers: ClassVar[dict[str, str]] = {}
    query: ClassVar[dict[str, str]] = {}
    reader: ClassVar[type[Reader]]

    def __init__(self, route: Route, cache: Cache) -> None:
        self.route = route
        self._cache = cache
        self._scratches: FIFOCache[tuple[str, str], _Scratch] = FIFOCache(_SCRATCH_BYTES, attrgetter("size"))

    @abstractmethod
    def path(self, base: str) -> str:
        """Return the path to post to. `base` is the path of `base_url`, which may hold some of it already."""

    def _envelope(self) -> JsonObject:
        """Return the body's members that name the model and ask for a stream."""
        return {"model": self.route.model, "stream": True}

    @abstractmethod
    def _options(self, request: ModelRequest) -> JsonObject:
        """Return the body's small members, such as the cap on output and the effort."""

    @abstractmethod
    def _tool(self, tool: ToolDefinition) -> JsonObject: ...

    @abstractmethod
    def _system(self, text: str) -> Piece: ...

    @abstractmethod
    def _message(self, message: Message, names: Names, in_scratch: bool) -> Piece:
        """Write one message. The piece is empty if the message holds nothing that the host takes."""

    @abstractmethod
    def _conversation(self, request: ModelRequest, head: Head) -> list[bytes]:
        """Return the system text and the messages as JSON to splice into the body, like `,"messages":[]`."""

    def render(self, request: ModelRequest) -> tuple[bytes, Names]:
        head = self._head(request.prompt.shared)
        options = self._envelope() | self._options(request)
        for name, value in self.route.extra_body.items():
            ours = options.get(name)
            options[name] = ours | value if isinstance(ours, dict) and isinstance(value, dict) else value
        body = (encode(options)[:-1], head.tools, *self._conversation(request, head), b"}")
        return b"".join(body), head.names

    def cap(self, request: ModelRequest) -> int:
        return request.max_output_tokens

    def _effort(self, request: ModelRequest) -> str | None:
        return (self.route.effort or request.effort) if self.route.send_effort else None

    def _cache_key(self, request: ModelRequest, default: str) -> JsonObject:
        scope = self.route.cache_key or default
        if scope == "none":
            return {}
        name = request.agent if scope == "agent" else f"{request.agent}/{request.session}"
        return {"prompt_cache_key": sha256(name.encode()).hexdigest()[:32]}

    def _names(self, tools: Sequence[ToolDefinition]) -> Names:
        return Names(tool.name for tool in tools)

    def _tools(self, tools: Sequence[ToolDefinition]) -> list[JsonObject]:
        return [self._tool(tool) for tool in tools]

    def _messages(self, messages: Sequence[Message], names: Names, in_scratch: bool) -> list[Piece]:
        return [self._message(message, names, in_scratch) for message in messages]

    def _head(self, data: bytes) -> Head:
        key = (self, Head, data)
        try:
            head: Head = self._cache[key].rendered
        except KeyError:
            shared = restore(data, Shared)
            head = Head(
                b',"tools":' + encode(self._tools(shared.tools)) if shared.tools else b"",
                self._system(shared.instructions),
                self._names(shared.tools),
            )
            self._keep(key, head, len(head.tools) + len(head.instructions.data))
        return head

    def _block(self, data: bytes, names: Names) -> Piece:
        key = (self, names.renamed_keys, data)
        try:
            piece: Piece = self._cache[key].rendered
        except KeyError:
            piece = self._join(self._messages(show_block(data), names, False))
            self._keep(key, piece, len(piece.data))
        return piece

    def _keep(self, key: _Key, rendered: Head | Piece, size: int) -> None:
        size += len(key[-1]) + _ENTRY_BYTES
        if size <= self._cache.maxsize:
            self._cache[key] = _Entry(rendered, size)

    def _join(self, pieces: Sequence[Piece]) -> Piece:
        mark = offset = 0
        for piece in pieces:
            if piece.data:
                mark = offset + piece.mark if piece.mark else mark
                offset += len(piece.data) + 1
        return Piece(b"".join(elements(pieces)), mark)

    def _pieces(self, request: ModelRequest, head: Head) -> list[Piece]:
        """Return the instructions, the system suffix, each block of history, and each message of scratch."""
        return [
            head.instructions,
            self._system(request.prompt.system_suffix),
            *[self._block(block, head.names) for block in request.prompt.history],
            *self._scratch(request, head.names),
        ]

    def _scratch(self, request: ModelRequest, names: Names) -> list[Piece]:
        messages, session = request.prompt.scratch, (request.agent, request.session)
        earlier = self._scratches.pop(session, None)
        if earlier is None or not earlier.is_continued_by(messages, names):
            earlier = _Scratch(names, (), [], _ENTRY_BYTES)
        added = messages[len(earlier.messages) :]
        new = self._messages(list(map(self._as_taken, added)), names, True)
        # Each text is held twice: in its message, and in its piece.
        size = earlier.size + 2 * sum([len(piece.data) for piece in new])
        scratch = _Scratch(names, messages, earlier.pieces + new, size)
        # Media are too large to keep, even where the route is sent only their text.
        if size <= _SCRATCH_BYTES and not any(message.media for message in added):
            self._scratches[session] = scratch
        return scratch.pieces

    def _as_taken(self, message: Message) -> Message:
        """Replace media that this route does not accept with its text."""
        media = message.media
        if media is None or (media.data and self.route.takes(media.media_type)):
            return message
        return Message(message.role, (*message.parts, Text(media.text)))


def elements(pieces: Sequence[Piece]) -> list[bytes]:
    """Return the pieces with commas between them. They stay apart, so that a prompt is copied only once."""
    return [data for piece in pieces if piece.data for data in (b",", piece.data)][1:]


def last_markable(pieces: Sequence[Piece], before: int) -> int:
    """Return the highest index below `before` whose piece can take a cache marker, or -1."""
    return next((at for at in range(before - 1, -1, -1) if pieces[at].mark), -1)


def anchors(prompt: Prompt, pieces: Sequence[Piece]) -> list[int]:
    """Return the positions of the pieces that need a cache marker, to read a cache entry or to write one.

    A marker after the instructions serves the agent's other sessions. One after history writes an entry for
    the next turn. One before history's last block reads the entry that the previous turn wrote, however much
    that turn then added.
    """
    scratch_at = 2 + len(prompt.history)
    history_end = last_markable(pieces, scratch_at)
    found = {last_markable(pieces, 1), last_markable(pieces, history_end), history_end}
    # The previous call's entry ends just before the last reply. Hosts find it without a marker unless it is
    # far back.
    distance = 0
    for at in range(len(prompt.scratch) - 1, -1, -1):
        distance += len(prompt.scratch[at].parts)
        if prompt.scratch[at].role == "assistant":
            if distance > _LOOK_BACK:
                found.add(last_markable(pieces, scratch_at + at))
            break
    return sorted(found - {-1})


def mark_for_claude(prompt: Prompt, pieces: list[Piece], for_an_hour: bool) -> None:
    """Put Claude's cache markers into the pieces that `Dialect._pieces` gave.

    If scratch starts with messages that history will keep, the next turn's prompt repeats them. So they get
    a marker of their own, with the lifetime of history, and are not written to the cache twice.
    """
    kept_end = 2 + len(prompt.history) + len(list(takewhile(attrgetter("kept"), prompt.scratch)))
    lasting = _CLAUDE_HOUR_MARKER if for_an_hour else _CLAUDE_MARKER
    wanted = {*anchors(prompt, pieces), last_markable(pieces, kept_end), last_markable(pieces, len(pieces))}
    wanted.discard(-1)
    history_end = last_markable(pieces, 2 + len(prompt.history))
    if len(wanted) > _CLAUDE_MAX_MARKERS and last_markable(pieces, kept_end) != history_end:
        wanted.remove(history_end)  # The entry for the kept messages holds all of history too.
    # Five markers remain only after a step with many calls. The earliest is dropped: the turn's first call
    # has already read its entry.
    for at in sorted(wanted)[-_CLAUDE_MAX_MARKERS:]:
        pieces[at] = pieces[at].marked(lasting if at < kept_end else _CLAUDE_MARKER)


def openai_path(base: str, endpoint: str) -> str:
    """Add the endpoint to a base that may end with one of OpenAI's endpoints, or with `/v1` twice."""
    return re.sub(r"(/v1)+$", "/v1", re.sub(r"/(chat/completions|responses)$", "", base)) + endpoint


def result_text(result: ToolResult) -> str:
    """Return a result's text, or a placeholder, because some hosts refuse a blank result."""
    return result.content if result.content and not result.content.isspace() else "(no output)"


def data_url(media: Media) -> str:
    return f"data:{media.media_type};base64,{media.data}"


def pdf_fields(media: Media) -> JsonObject:
    """Describe a PDF. Its name gets the extension, which OpenAI checks and the file's own name may lack."""
    return {"filename": media.file.name.removesuffix(".pdf") + ".pdf", "file_data": data_url(media)}
