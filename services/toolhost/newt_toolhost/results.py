"""Turn a tool's result into the text that the model reads, and the effects that its `_meta` asks for."""

import logging
from base64 import b64decode
from contextlib import suppress

import msgspec

from newt_toolhost.connection import Answer
from newt_toolhost.resources import Contents
from newtapi.context import EVERY_PAGE, Key, Page
from newtapi.files import MAX_EVENT_FILES
from newtapi.timers import TimerChanges, check_changes
from newtcore.codec import JsonObject, decode, encode
from newtcore.errors import Invalid
from newtcore.ports.tools import RELAY_HINT, Attachment, Input, InputRequired, ToolOutcome
from newtcore.workspace.pages import check_pages

log = logging.getLogger(__name__)


class _Block(Answer):
    type: str = ""
    text: str | None = None
    resource: Contents | None = None
    data: str | None = None
    mime_type: str | None = None
    uri: str | None = None
    name: str | None = None
    description: str | None = None


class _Request(Answer):
    method: str
    params: JsonObject | None = None


class _Created(Answer):
    task_id: str
    poll_interval: float | None = None


class Result(Answer):
    """This holds any answer to `tools/call`. `result_type` says which fields count."""

    result_type: str = "complete"
    content: list[_Block] | None = None
    structured_content: object = None
    is_error: bool | None = None
    meta: object = msgspec.field(name="_meta", default=None)
    input_requests: dict[str, _Request] | None = None
    request_state: str | None = None
    task_id: str = ""
    poll_interval_ms: float | None = None
    task: _Created | None = None  # A task is nested like this in 2025-11-25.


class _Effects(msgspec.Struct, rename=lambda field: f"newt/{field}"):
    summary: str | None = None
    invalidate: tuple[Key, ...] | None = None
    pages: tuple[Page, ...] | None = None
    ends_turn: bool | None = None


def text_of(result: Result) -> str:
    blocks = result.content or []
    lines = [_block_text(block) for block in blocks]
    has_text = any(block.text and block.text.strip() for block in blocks)
    if not has_text and result.structured_content is not None:
        lines = [*filter(str.strip, lines), encode(result.structured_content).decode()]
    return "\n".join(lines)


def with_attachments(outcome: ToolOutcome, result: Result, most_bytes: int) -> ToolOutcome:
    """Add the result's images, recordings and documents, and tell the model of those that are left out."""
    found: list[Attachment] = []
    left_out = 0
    for block in result.content or ():
        held = block.resource or Contents(blob=block.data, mime_type=block.mime_type)
        if held.blob is None:
            continue
        data = b""
        with suppress(ValueError):
            data = b64decode(held.blob)
        if 0 < len(data) <= most_bytes and len(found) < MAX_EVENT_FILES:
            found.append(Attachment(held.uri, held.mime_type or "", data))
        else:
            left_out += 1
    note = f"\n({left_out} of its files could not be read: damaged, too large or too many.)" * bool(left_out)
    return msgspec.structs.replace(outcome, content=outcome.content + note, attachments=tuple(found))


def _block_text(block: _Block) -> str:
    if block.type == "text":
        return block.text or ""
    if block.type in ("image", "audio"):
        return f"[{block.type}]"
    if block.type == "resource_link" and block.uri:
        return " ".join(filter(None, (f"[resource link: {block.uri}]", block.name, block.description)))
    if block.resource and block.resource.text is not None:
        return block.resource.text
    return "[resource]"


def succeeded(tool: str, text: str, meta: object) -> ToolOutcome:
    if meta is None:
        return ToolOutcome("ok", text)
    try:
        effects = msgspec.convert(meta, _Effects)
        check_pages(effects.pages or ())
    except (msgspec.ValidationError, Invalid) as error:
        log.error("tool %r returned a malformed `_meta`: %s", tool, error)
        note = "(The tool ran, but its metadata was malformed and was ignored. Any page may have changed.)"
        return ToolOutcome("ok", f"{text}\n{note}", invalidate=EVERY_PAGE)
    invalidate, pages = effects.invalidate or (), effects.pages or ()
    return ToolOutcome("ok", text, effects.summary, invalidate, pages, ends_turn=bool(effects.ends_turn))


def with_timers(tool: str, outcome: ToolOutcome, meta: object) -> ToolOutcome:
    """Add the result's `newt/timers`.

    They are parsed apart from the rest of `_meta`, so that a malformed page does not make newt drop them.
    """
    if not isinstance(meta, dict) or (timers := meta.get("newt/timers")) is None:
        return outcome
    try:
        check_changes(decode(encode(timers), TimerChanges))
    except (Invalid, ValueError) as error:
        log.error("tool %r returned a malformed `newt/timers`: %s", tool, error)
        note = f"(The tool ran, but no timer was set or removed: {error}.)"
        summary = outcome.summary and f"{outcome.summary}\n{note}"
        return msgspec.structs.replace(outcome, content=f"{outcome.content}\n{note}", summary=summary)
    return msgspec.structs.replace(outcome, timers=timers)


def asked(result: Result, limit: int) -> ToolOutcome:
    requests = result.input_requests or {}
    if others := sorted({request.method for request in requests.values()} - {"elicitation/create"}):
        return ToolOutcome(
            "error", f"Nothing was done: the tool needs {', '.join(others)}, which is not offered."
        )
    question = InputRequired(
        {name: request.params or {} for name, request in requests.items()}, result.request_state
    )
    # The size is limited because the session keeps the question, and every later commit writes it again.
    if len(encode(question)) > limit:
        raise Invalid(f"the tool's question is larger than {limit} bytes (limits.result_chars)")
    text = _wording(question)
    return ToolOutcome("question", text, text, question=question)


def _wording(question: InputRequired) -> str:
    lines = ["Nothing was done yet. The tool needs the person's answer first:"]
    for name, params in question.requests.items():
        lines.append(f"- {_json(name)}: {params.get('message', '')}")
        if params.get("mode") == "url":
            lines.append(f"  They must open {params.get('url')} and finish there. It has no fields.")
        elif isinstance(schema := params.get("requestedSchema"), dict) and schema.get("properties"):
            required = f", required: {_json(schema['required'])}" if schema.get("required") else ""
            lines.append(f"  Fields: {_json(schema['properties'])}{required}")
    answers = ", ".join(f'{_json(name)}: {{ ...fields }} or "decline"' for name in question.requests)
    state = "" if question.state is None else f', "state": {_json(question.state)}'
    lines.append(f'{RELAY_HINT}"_input": {{ "answers": {{ {answers} }}{state} }}')
    return "\n".join(lines)


def _json(value: object) -> str:
    return encode(value).decode()


def input_params(given: Input) -> JsonObject:
    """Return the parameters of `tools/call` that carry the person's answers, or raise `Invalid`."""
    responses: JsonObject = {}
    for name, answer in given.answers.items():
        if answer == "decline":
            responses[name] = {"action": "decline"}
        elif isinstance(answer, dict):
            responses[name] = {"action": "accept", "content": answer}
        else:
            raise Invalid(f'the answer to {name!r} must be an object with its fields, or "decline"')
    return {"inputResponses": responses} | ({} if given.state is None else {"requestState": given.state})
