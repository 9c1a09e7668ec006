"""This table lists the supported protocols. `check` and `render` use them without a server."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from newtapi.base import JsonObject
from newtkit.scripted import (
    anthropic_request,
    anthropic_stream,
    chat_request,
    chat_stream,
    gemini_request,
    gemini_stream,
    responses_request,
    responses_stream,
)
from newtkit.scripted.cache import PromptCache
from newtkit.scripted.rules import Rules
from newtkit.scripted.script import Failure, Reply
from newtkit.scripted.seen import ProtocolName, Seen, Usage
from newtkit.scripted.stream import Events, StreamedAnswer, StreamEvent, openai_error


class WireFormat(NamedTuple):
    path: str
    read: Callable[[bytes, dict[str, str], Rules], Seen]
    events: Callable[[StreamedAnswer], Events]
    error_event: Callable[[Failure], StreamEvent]
    error_body: Callable[[Failure], JsonObject] = openai_error


WIRES: dict[ProtocolName, WireFormat] = {
    "anthropic-messages": WireFormat(
        "/v1/messages",
        anthropic_request.read,
        anthropic_stream.events,
        anthropic_stream.error_event,
        anthropic_stream.error_body,
    ),
    "openai-responses": WireFormat(
        "/v1/responses", responses_request.read, responses_stream.events, responses_stream.error_event
    ),
    "openai-chat": WireFormat(
        "/v1/chat/completions", chat_request.read, chat_stream.events, chat_stream.error_event
    ),
    "gemini": WireFormat(
        "/{version:v1|v1beta}/models/{model}:streamGenerateContent",
        gemini_request.read,
        gemini_stream.events,
        gemini_stream.error_event,
        gemini_stream.error_body,
    ),
}
PROTOCOLS = tuple(WIRES)


def check(
    protocol: ProtocolName, body: bytes, headers: Mapping[str, str] | None = None, rules: Rules | None = None
) -> Seen:
    """Read a request, or raise `Refusal`. Without `headers`, the rules about headers are not checked."""
    lowered = {name.lower(): value for name, value in (headers or {}).items()}
    return WIRES[protocol].read(body, lowered, rules or Rules())


def answer(seen: Seen, reply: Reply, rules: Rules, cache: PromptCache | None) -> Events:
    """Return the answer's events, which are made lazily. `seen.usage` is set at once."""
    plan = StreamedAnswer(seen, reply, rules)
    usage = cache.use(seen) if cache else Usage(seen.input_tokens)
    seen.usage = replace(usage, output_tokens=plan.output_tokens())
    return WIRES[seen.protocol].events(plan)


def render(seen: Seen, reply: Reply, rules: Rules | None = None, cache: PromptCache | None = None) -> bytes:
    """Return the whole stream that answers a checked request."""
    return b"".join(event.data for event in answer(seen, reply, rules or Rules(), cache))
