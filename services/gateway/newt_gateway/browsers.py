"""Restrict what a browser, which holds a session token, may post and see.

Each rule lists what is allowed, so a frame or a field that newt gains stays hidden until it is named here.
"""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing

from newt_gateway.access import Browser
from newt_gateway.errors import Forbidden
from newt_gateway.feeds import FeedLine
from newt_gateway.names import BROWSER_PREFIX
from newtapi.content import Text
from newtapi.requests import NewEvent
from newtapi.responses import Approval, HistoryEntry, ShownMessage
from newtcore.codec import JsonObject, encode, restore

FRAME_FIELDS = {
    "received": ("event_id",),
    "turn_started": ("event_ids",),
    "turn_steered": ("event_ids",),
    "tool_started": ("call_id", "name"),
    "tool_finished": ("call_id", "name"),
    "text_delta": ("text",),
    "text_reset": (),
    "reply": ("text",),
    "approval_requested": ("approval_id", "name"),
    "turn_completed": ("event_ids",),
    "turn_failed": ("event_ids", "code", "will_retry"),
}
# A tool writes these fields of a question for the person to read.
_REQUEST_FIELDS = ("mode", "message", "requestedSchema", "url")


def check_plain(event: NewEvent) -> None:
    if event != NewEvent(event.id, event.text, policy=event.policy, files=event.files):
        raise Forbidden("a session token posts plain messages: only `id`, `text`, `files` and `policy`")


def shown_approval(approval: Approval) -> Approval:
    requests = {
        request_id: {name: request[name] for name in _REQUEST_FIELDS if name in request}
        for request_id, request in approval.requests.items()
        if isinstance(request, dict)
    }
    return Approval(
        id=approval.id,
        tool=approval.tool,
        requests=requests,
        approver=approval.approver,
        state=approval.state,
        asked_at=approval.asked_at,
        expires_at=approval.expires_at,
    )


def shown_entry(entry: HistoryEntry) -> HistoryEntry | None:
    """Keep only what the person wrote, and what they were told. Return None if there is none."""
    message = entry.entry
    if message.role == "user" and not (entry.event and entry.event.kind == "message"):
        return None
    parts = message.parts if message.role == "user" else [Text(reply.text) for reply in entry.replies]
    if entry.files:  # The last parts are the files' markers, which are written for the model.
        parts = parts[: -len(entry.files)]
    texts = ShownMessage(message.role, tuple(part for part in parts if isinstance(part, Text)))
    return (
        HistoryEntry(entry.seq, entry.turn, entry.kind, texts, files=entry.files)
        if texts.parts or entry.files
        else None
    )


async def shown_frames(
    batches: AsyncGenerator[list[FeedLine], None], browser: Browser
) -> AsyncGenerator[list[FeedLine], None]:
    async with aclosing(batches):
        async for batch in batches:
            browser.check_time()
            yield [
                (seq, encode(shown)) for seq, line in batch if (shown := _shown_frame(restore(line, dict)))
            ]


def _shown_frame(frame: JsonObject) -> JsonObject | None:
    fields = FRAME_FIELDS.get(frame["type"])
    if fields is None or frame.get("compaction") or frame.get("approver") == "staff":
        return None
    shown = {name: frame[name] for name in ("at", "type", "turn", *fields) if name in frame}
    if "event_ids" in shown:
        shown["event_ids"] = _own(shown["event_ids"])
    if "event_id" in shown:
        if not (own := _own([shown["event_id"]])):
            return None
        shown["event_id"] = own[0]
    return shown


def _own(event_ids: Iterable[str]) -> list[str]:
    return [each.removeprefix(BROWSER_PREFIX) for each in event_ids if each.startswith(BROWSER_PREFIX)]
