"""`Seen` is a request as a script reads it, in one form for every protocol."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from newtapi.base import JsonObject, estimate_tokens
from newtkit.scripted.script import Call

ProtocolName = Literal["anthropic-messages", "openai-responses", "openai-chat", "gemini"]
Role = Literal["user", "assistant", "tool", "system"]


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    schema: JsonObject


@dataclass(frozen=True, slots=True)
class Result:
    call_id: str
    name: str
    content: str
    is_error: bool = False  # Only Anthropic's and Gemini's protocols can mark a result as an error.


@dataclass(frozen=True, slots=True)
class Media:
    media_type: str
    data: bytes = field(repr=False)


@dataclass(slots=True)
class Message:
    """Adjacent messages of one role are merged into one. A step's results have the role `tool`."""

    role: Role
    texts: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    # The request sent this reasoning back, and its signatures were valid.
    reasoning: list[str] = field(default_factory=list)
    media: list[Media] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.texts)


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0  # This counts the whole prompt, cached or not.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0


@dataclass(slots=True)
class Block:
    """A block is the smallest piece of a prompt that a cache marker can end on."""

    data: bytes  # The data leaves the marker out, so that moving a marker changes nothing.
    ttl: int = 0  # This is the marker's lifetime in seconds, or 0 if there is no marker.
    step: int = 0  # The cache looks back from a marker by counting steps. Several blocks may share one.
    salt: bytes = b""  # The cache depends on these settings from this block on, but they cost no tokens.


@dataclass(eq=False, kw_only=True)
class Seen:
    protocol: ProtocolName
    model: str
    headers: Mapping[str, str] = field(repr=False)  # The names are in lower case.
    body: bytes = field(repr=False)
    max_tokens: int | None = None
    effort: str | None = None
    system: str = ""
    tools: dict[str, Tool] = field(default_factory=dict)
    messages: list[Message] = field(default_factory=list)
    usage: Usage = Usage()  # This is set once the script has answered.
    # This is set if the client disconnects before the answer ends.
    hung_up: asyncio.Event = field(default_factory=asyncio.Event, repr=False)

    # The remaining fields are for the simulated cache and for writing the answer.
    blocks: list[Block] = field(default_factory=list, repr=False)
    # If the host puts a cache marker by itself, this maps its index in `blocks` to its lifetime.
    automatic_marker: dict[int, int] = field(default_factory=dict, repr=False)
    cache_key: str = field(default="", repr=False)
    wants_usage: bool = field(default=True, repr=False)
    # The signature of new reasoning depends on these values.
    binding: tuple[str, ...] = field(default=(), repr=False)

    @property
    def json(self) -> Any:
        return msgspec.json.decode(self.body)

    @property
    def key(self) -> str:
        return api_key(self.headers)

    @property
    def input_tokens(self) -> int:
        return estimate_tokens(sum(len(block.data) for block in self.blocks))

    @property
    def markers(self) -> dict[int, int]:
        """Map the index in `blocks` of each of the request's own cache markers to its lifetime."""
        return {index: block.ttl for index, block in enumerate(self.blocks) if block.ttl}

    @property
    def trial(self) -> bool:
        """This is true if newt sent the request only to find which part of a prompt the host refuses."""
        return any("<trial>\n" in message.text for message in self.messages if message.role == "user")

    @property
    def last_user_text(self) -> str:
        return next((message.text for message in reversed(self.messages) if message.role == "user"), "")

    @property
    def last_results(self) -> list[Result]:
        """Return the results of the model's latest step, even if user text follows them."""
        for message in reversed(self.messages):
            if message.role in ("tool", "assistant"):
                return message.results
        return []

    @property
    def step(self) -> int:
        """Count the model's answers since the last user text."""
        steps = 0
        for message in reversed(self.messages):
            if message.role == "user":
                break
            steps += message.role == "assistant"
        return steps

    @property
    def calls(self) -> list[Call]:
        return [call for message in self.messages for call in message.calls]

    @property
    def media(self) -> list[Media]:
        return [media for message in self.messages for media in message.media]

    @property
    def results(self) -> list[Result]:
        return [result for message in self.messages for result in message.results]

    @property
    def text(self) -> str:
        """Join every text and tool result of the conversation, without the system text."""
        return "\n".join(
            text
            for message in self.messages
            for text in (*message.texts, *(result.content for result in message.results))
        )

    def extends(self, earlier: "Seen") -> bool:
        """Return whether this prompt starts with the whole of that one, wherever their cache markers are."""
        start = self.blocks[: len(earlier.blocks)]
        return [block.data for block in start] == [block.data for block in earlier.blocks]


def api_key(headers: Mapping[str, str]) -> str:
    bare = headers.get("x-api-key") or headers.get("api-key") or headers.get("x-goog-api-key")
    return bare or headers.get("authorization", "").removeprefix("Bearer ")
