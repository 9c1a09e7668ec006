"""Read a streamed reply, in the way that all protocols share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Protocol

import msgspec

from newt_provider_client.failure import Failure
from newt_provider_client.wire.errors import from_stream
from newt_provider_client.wire.names import Names
from newt_provider_client.wire.think_tags import ThinkFilter, without_thoughts
from newtapi.content import Text, ToolCall
from newtapi.records import Usage
from newtcore.codec import JsonObject, decode, encode, estimate_tokens, nested_deeper, repair
from newtcore.errors import Invalid
from newtcore.ports.model import ModelListener, ModelReply
from newtcore.prompt.messages import Part, Reasoning
from newtinfra.settings.tables import Limits
from newtinfra.sse import EventStream

Stop = Literal["complete", "cut", "refused"]

NOT_A_STREAM = "the answer holds no server-sent events"
_OPENING_BYTES = 8192
# `limits.json_depth` is meant for the model's values. An event may be this much deeper, since it wraps them
# and may echo the tools' schemas.
_ENVELOPE_DEPTH = 12


class EventPart(msgspec.Struct, gc=False):
    """This describes a part of a stream's event. Only the fields that are declared get decoded."""


class SentRequest(msgspec.Struct, frozen=True):
    """This tells a reader what it must know of the request."""

    route: str
    model: str
    owner: str
    names: Names
    request_bytes: int
    cap: int
    stream_text: bool
    keep_thoughts: bool  # This is true if the host wants its plain-text reasoning back, as few do.
    limits: Limits
    for_an_hour: bool = False  # The request asks for cache entries that last an hour.


class RawCall(msgspec.Struct):
    """This holds a tool call as the host wrote it, with its arguments not yet parsed."""

    id: str
    name: str
    fragments: list[str]


class Framing(Protocol):
    """This cuts a response's bytes into the JSON of its events."""

    def feed(self, chunk: bytes) -> list[bytes]: ...

    def close(self) -> list[bytes]: ...


class Reader(ABC):
    """A reader turns a response's bytes into a reply. Whatever the bytes, it raises only `Failure`."""

    hour_write_tokens: int | None = None
    decoder: ClassVar[msgspec.json.Decoder[Any]]
    # A malformed event of these types fails the attempt. If none is listed, any malformed object does.
    needed: ClassVar[tuple[str | None, ...]] = ()

    def __init__(self, sent: SentRequest, listener: ModelListener) -> None:
        self.ended = False  # This is true once nothing more needs to be read.
        self._stop: Stop | None = None
        self._sent = sent
        self._listener = listener
        self._stream = self._framing()
        self._started = False
        self._spoken = ThinkFilter()
        self._size = 0
        # The start of the body is kept until it proves to be a stream, in case it is an error instead.
        self._opening: bytes | None = b""

    @abstractmethod
    def _take(self, event: Any) -> None: ...

    @abstractmethod
    def _output(self) -> list[Text | Reasoning | RawCall]: ...

    @abstractmethod
    def usage(self) -> Usage:
        """Return the tokens that the host has reported so far, with 0 for what it has not."""

    def billed(self) -> Usage:
        """Return the usage, with the number of cache writes that last an hour.

        If the request asked for an hour and the host gives no such number, every cache write is counted.
        """
        usage, tokens = self.usage(), self.hour_write_tokens
        if tokens is None:
            tokens = usage.cache_write_tokens if self._sent.for_an_hour else 0
        tokens = min(tokens, usage.cache_write_tokens)
        return msgspec.structs.replace(usage, hour_write_tokens=tokens) if tokens else usage

    def _framing(self) -> Framing:
        return EventStream(mend=repair)

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > (limit := self._sent.limits.answer_bytes):
            raise Failure("garbled", f"the answer is larger than {limit} bytes (limits.answer_bytes)")
        if events := self._stream.feed(chunk):
            self._read(events)
        elif self._opening is not None and len(self._opening) < _OPENING_BYTES:
            self._opening += chunk[:_OPENING_BYTES]

    def finish(self) -> ModelReply:
        if not self.ended and (events := self._stream.close()):
            self._read(events)
        if self._stop is None:
            raise self._unfinished()
        if rest := self._spoken.close():
            self._listener.text(rest)
        sent, usage, stop = self._sent, self.billed(), self._stop
        # Some hosts call a reply complete although the cap ended it.
        if stop == "complete" and usage.output_tokens >= sent.cap:
            stop = "cut"
        parts: list[Part] = []
        malformed = []
        thought_chars = 0
        for item in self._output():
            if isinstance(item, Text):
                spoken = without_thoughts(item.text)
                thought_chars += len(item.text) - len(spoken)
                item = msgspec.structs.replace(item, text=spoken)
            if isinstance(item, RawCall):
                arguments = self._arguments("".join(item.fragments).encode(), stop)
                if arguments is None:
                    malformed.append(len(parts))
                parts.append(sent.names.restore(ToolCall(item.id, item.name, arguments or {})))
            elif isinstance(item, Reasoning) or item.text.strip():
                parts.append(item)
        if estimated := not (usage.input_tokens and usage.output_tokens):
            written = thought_chars + (len(encode(parts)) if parts else 0)
            usage = msgspec.structs.replace(
                usage,
                input_tokens=usage.input_tokens or estimate_tokens(sent.request_bytes),
                output_tokens=usage.output_tokens or (estimate_tokens(written) if written else 0),
            )
        return ModelReply(
            tuple(parts),
            stop,
            tuple(malformed),
            usage,
            sent.route,
            sent.model,
            estimated,
        )

    def _read(self, events: list[bytes]) -> None:
        self._opening = None
        decode_event, depth = self.decoder.decode, self._sent.limits.json_depth
        for data in events:
            if self.ended:
                return
            if nested_deeper(data, depth + _ENVELOPE_DEPTH):
                raise Failure(
                    "garbled", f"the answer is nested deeper than {depth} levels (limits.json_depth)"
                )
            try:
                event = decode_event(data)
            except (ValueError, RecursionError):
                self._irregular(data)
            else:
                self._take(event)

    def _irregular(self, data: bytes) -> None:
        """Handle an event that did not decode: mend its UTF-8, skip it if it is of no use, or fail."""
        try:
            event = self.decoder.decode(data.decode(errors="replace"))
        except (ValueError, RecursionError) as error:
            if not self._unknown(data):
                # Skipping it could lose part of a call's arguments.
                raise Failure("transient", f"an event in the stream is malformed: {error}") from None
        else:
            self._take(event)

    def _unknown(self, data: bytes) -> bool:
        """Return True if the event is of a kind that adds nothing to the reply."""
        return not data.startswith(b"{") or (bool(self.needed) and type_of(data) not in self.needed)

    def _begin(self) -> None:
        if not self._started:
            self._started = True
            self._listener.started()

    def _say(self, delta: str) -> None:
        self._begin()
        if self._sent.stream_text and (spoken := self._spoken.feed(delta)):
            self._listener.text(spoken)

    def _state(self, value: object) -> Reasoning:
        return Reasoning(self._sent.owner, encode(value).decode())

    def _arguments(self, data: bytes, stop: Stop) -> JsonObject | None:
        if data.strip() in (b"", b"null"):  # Groq writes `null` for no arguments.
            return {} if stop == "complete" else None
        if nested_deeper(data, self._sent.limits.json_depth):
            return None
        try:
            return decode(data, JsonObject)
        except Invalid:
            return None

    def _unfinished(self) -> Failure:
        if not self._opening:
            return Failure("transient", "the stream ended before the reply did")
        try:
            body = decode(self._opening, object)
        except Invalid:
            body = None
        if isinstance(body, list) and body:  # Gemini may wrap an error in an array.
            body = body[0]
        if isinstance(body, dict) and body.get("error"):
            return from_stream(body)
        return Failure("transient", NOT_A_STREAM)


class _Typed(EventPart):
    type: str = ""


def stop_for(reason: str, known: Mapping[str, Stop]) -> Stop:
    """Translate a stop reason. An unknown one raises `Failure`, since the reply may be incomplete."""
    if reason not in known:
        # The reason goes into the log, so it must not be free text.
        word = reason if reason.isidentifier() and len(reason) <= 40 else "?"
        raise Failure("garbled", f"the reply stopped with `{word}`", 0)
    return known[reason]


def type_of(data: bytes) -> str | None:
    """Return the `type` of an event, or None if it is not a JSON object."""
    try:
        return decode(data, _Typed).type
    except Invalid:
        return None


def argument_text(arguments: object) -> str:
    """Return a call's arguments as text. Some hosts send an object instead of a string of JSON."""
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else encode(arguments).decode()


def count(*reported: int | None) -> int:
    """Add up token counts, capped at what a 32-bit column or field can hold."""
    return min(sum(max(0, tokens or 0) for tokens in reported), 2**31 - 1)
