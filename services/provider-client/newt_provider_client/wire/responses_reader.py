"""Read replies in `openai-responses`. Deltas are only displayed; the reply is built from finished items."""

from typing import Any

import msgspec
from msgspec import Raw

from newt_provider_client.failure import Failure
from newt_provider_client.wire.chat_reader import CacheDetails
from newt_provider_client.wire.errors import from_stream
from newt_provider_client.wire.reader import (
    EventPart,
    RawCall,
    Reader,
    SentRequest,
    argument_text,
    count,
    stop_for,
    type_of,
)
from newtapi.content import Text
from newtapi.records import Usage
from newtcore.codec import JsonObject, decode
from newtcore.errors import Invalid
from newtcore.ports.model import ModelListener
from newtcore.prompt.messages import Reasoning

_ENDS = ("response.completed", "response.incomplete", "response.failed")


class _Content(EventPart):
    text: str | None = None
    refusal: str | None = None


class _Item(EventPart):
    type: str = ""
    id: str | None = None
    status: str | None = None
    content: list[_Content] | None = None
    phase: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    summary: Any = None
    encrypted_content: str | None = None


class _Usage(EventPart):
    input_tokens: int | None = None
    input_tokens_details: CacheDetails | None = None
    output_tokens: int | None = None


class _Incomplete(EventPart):
    reason: str | None = None


class _Response(EventPart):
    status: str | None = None
    output: list[Raw] | None = None
    usage: _Usage | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None


class _Event(EventPart):
    type: str = ""
    delta: str | None = None
    item: Raw = Raw()
    response: _Response | None = None
    error: Any = None
    code: Any = None
    message: Any = None


class ResponsesReader(Reader):
    decoder = msgspec.json.Decoder(_Event)
    needed = (None, "response.output_item.done", "error", *_ENDS)

    def __init__(self, sent: SentRequest, listener: ModelListener) -> None:
        super().__init__(sent, listener)
        self._items: list[_Item] = []
        self._unfinished_items = 0
        self._unfinished_text: list[str] = []
        self._reported = _Usage()

    def _take(self, event: _Event) -> None:
        match event.type:
            case "response.output_text.delta" | "response.refusal.delta" if event.delta:
                self._unfinished_text.append(event.delta)
                self._say(event.delta)
            case "response.output_item.added":
                self._begin()
                self._unfinished_items += 1
            case "response.output_item.done":
                self._begin()
                self._unfinished_items -= 1
                self._add(event.item)
            case "response.failed":
                self._reported = (event.response and event.response.usage) or self._reported
                raise from_stream((event.response and event.response.error) or "the response failed")
            case "response.completed" | "response.incomplete":
                self._end(event.response or _Response(), event.type == "response.completed")
            case "error" | "" if event.type or event.error:
                raise from_stream(event.error or {"code": event.code, "message": event.message})

    def _add(self, raw: Raw) -> None:
        data = bytes(raw).decode(errors="replace").encode()
        try:
            item = decode(data, _Item)
        except Invalid as error:
            if type_of(data) in (None, "message", "function_call", "reasoning"):
                raise Failure("transient", f"an item in the stream is malformed: {error}") from None
        else:
            self._items.append(item)
            if item.type == "message":
                self._unfinished_text.clear()

    def _end(self, response: _Response, completed: bool) -> None:
        if len(response.output or ()) > len(self._items):
            # Some hosts list items in the final response for which they never sent `output_item.done`.
            self._items.clear()
            self._unfinished_items = 0
            for item in response.output or ():
                self._add(item)
        reason = response.incomplete_details and response.incomplete_details.reason
        whole = self._unfinished_items <= 0 and all(item.status != "incomplete" for item in self._items)
        if reason == "content_filter" or any(c.refusal for item in self._items for c in item.content or ()):
            self._stop = "refused"
        elif reason:  # An incomplete reply is worth keeping only if the output limit ended it.
            self._stop = stop_for(reason, {"max_output_tokens": "cut", "max_tokens": "cut", "length": "cut"})
        else:
            self._stop = "complete" if completed and whole and response.status != "incomplete" else "cut"
        self._reported = response.usage or self._reported
        self.ended = True

    def _output(self) -> list[Text | Reasoning | RawCall]:
        output: list[Text | Reasoning | RawCall] = []
        for item in self._items:
            if item.type == "message":
                text = "".join(part.text or part.refusal or "" for part in item.content or ())
                output.append(Text(text, item.phase or ""))
            elif item.type == "function_call":
                output.append(RawCall(item.call_id or "", item.name or "", [argument_text(item.arguments)]))
            elif item.type == "reasoning" and (state := _replayable(item)):
                output.append(self._state(state))
        return [*output, Text("".join(self._unfinished_text))]

    def usage(self) -> Usage:
        usage = self._reported
        cache = usage.input_tokens_details or CacheDetails()
        return Usage(
            count(usage.input_tokens),
            count(cache.cached_tokens),
            count(cache.cache_write_tokens),
            count(usage.output_tokens),
        )


def _replayable(item: _Item) -> JsonObject | None:
    """Return a reasoning item to send back later, or None if it has no content.

    The host stores nothing, so an id alone is of no use.
    """
    held: JsonObject = {}
    if texts := [part.text for part in item.content or () if part.text]:
        held["content"] = [{"type": "reasoning_text", "text": text} for text in texts]
    if item.encrypted_content:
        held["encrypted_content"] = item.encrypted_content
    known_as = {"id": item.id} if item.id else {}
    return {"type": "reasoning", **known_as, "summary": item.summary or [], **held} if held else None
