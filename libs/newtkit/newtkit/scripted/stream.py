"""Every protocol's answers are written with these helpers."""

from collections.abc import Iterator
from dataclasses import dataclass
from secrets import token_hex
from typing import NamedTuple

from newtapi.base import JsonObject, encode, estimate_tokens
from newtkit.scripted.rules import Rules
from newtkit.scripted.script import Failure, Reply
from newtkit.scripted.seen import Seen


class StreamEvent(NamedTuple):
    data: bytes
    # This is true if the event carries generated content. Delays apply only to such events.
    output: bool = False


Events = Iterator[StreamEvent]


class WireCall(NamedTuple):
    id: str
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class StreamedAnswer:
    seen: Seen
    reply: Reply
    rules: Rules

    def calls(self, id_prefix: str) -> list[WireCall]:
        return [
            WireCall(id_prefix + token_hex(10) if call.id is None else call.id, call.name, call.raw_arguments)
            for call in self.reply.calls
        ]

    def output_tokens(self) -> int:
        reply, cap = self.reply, self.seen.max_tokens
        if cap and reply.stop in ("cut", "mislabelled_cut"):
            return cap
        size = len(reply.text) + len(reply.reasoning or "")
        tokens = estimate_tokens(size + sum(len(call.name + call.raw_arguments) for call in reply.calls))
        # Stay under the limit, or a client would think that the answer was cut off.
        return min(tokens, cap - 1) if cap else tokens


def data_event(data: JsonObject, output: bool = False) -> StreamEvent:
    return StreamEvent(b"data: %b\n\n" % encode(data), output)


def named_event(name: str, fields: JsonObject, output: bool = False) -> StreamEvent:
    return StreamEvent(b"event: %b\ndata: %b\n\n" % (name.encode(), encode({"type": name, **fields})), output)


def openai_error(failure: Failure) -> JsonObject:
    kind, code = {
        401: ("invalid_request_error", "invalid_api_key"),
        429: ("rate_limit_error", "rate_limit_exceeded"),
        503: ("server_error", "server_is_overloaded"),
        529: ("server_error", "server_is_overloaded"),
    }.get(failure.status, ("invalid_request_error" if 400 <= failure.status < 500 else "server_error", None))
    code = failure.code or (None if failure.type else code)
    return {"error": {"message": failure.message, "type": failure.type or kind, "param": None, "code": code}}
