"""Write answers in the form of Anthropic's Messages API."""

from collections.abc import Iterator
from secrets import token_hex

from newtapi.base import JsonObject, estimate_tokens
from newtkit.scripted.anthropic_request import sign
from newtkit.scripted.script import Failure
from newtkit.scripted.seen import Seen
from newtkit.scripted.stream import Events, StreamedAnswer, StreamEvent, named_event

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def error_body(failure: Failure) -> JsonObject:
    usual = "invalid_request_error" if 400 <= failure.status < 500 else "api_error"
    error: JsonObject = {
        "type": failure.type or _ERROR_TYPES.get(failure.status, usual),
        "message": failure.message,
    }
    if failure.code:
        error["details"] = {"error_code": failure.code}
    return {"type": "error", "error": error}


def error_event(failure: Failure) -> StreamEvent:
    return named_event("error", error_body(failure))


def _written_for_an_hour(seen: Seen) -> int:
    """Count the newly cached tokens that come before the last marker that asks for an hour."""
    end = max((at + 1 for at, ttl in seen.markers.items() if ttl == 3600), default=0)
    tokens = estimate_tokens(sum(len(block.data) for block in seen.blocks[:end]))
    return min(max(tokens - seen.usage.cached_tokens, 0), seen.usage.cache_write_tokens)


def events(answer: StreamedAnswer) -> Events:
    reply, usage = answer.reply, answer.seen.usage
    for_an_hour = _written_for_an_hour(answer.seen)
    counts = {
        "input_tokens": usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write_tokens - for_an_hour,
            "ephemeral_1h_input_tokens": for_an_hour,
        },
    }

    def used(output_tokens: int) -> JsonObject:
        return {"usage": {**counts, "output_tokens": output_tokens}} if reply.usage else {}

    message = {"id": f"msg_{token_hex(12)}", "type": "message", "role": "assistant", "content": []}
    unfinished = {"model": answer.seen.model, "stop_reason": None, "stop_sequence": None}
    yield named_event("message_start", {"message": message | unfinished | used(1)})
    yield named_event("ping", {})
    for index, (block, deltas) in enumerate(_blocks(answer)):
        yield named_event("content_block_start", {"index": index, "content_block": block}, not deltas)
        for delta in deltas:
            yield named_event("content_block_delta", {"index": index, "delta": delta}, True)
        yield named_event("content_block_stop", {"index": index})
    finished = "tool_use" if reply.calls else "end_turn"
    stop = {"stop_reason": {"cut": "max_tokens", "refused": "refusal"}.get(reply.stop, finished)}
    yield named_event("message_delta", {"delta": stop | {"stop_sequence": None}, **used(usage.output_tokens)})
    yield named_event("message_stop", {})


def _blocks(answer: StreamedAnswer) -> Iterator[tuple[JsonObject, list[JsonObject]]]:
    reply = answer.reply
    conversation, signature = answer.seen.binding

    def deltas(kind: str, field: str, text: str) -> list[JsonObject]:
        return [{"type": kind, field: chunk} for chunk in reply.chunks(text)]

    if reply.reasoning is not None:
        signature = sign(conversation, signature, reply.reasoning)
        thoughts = deltas("thinking_delta", "thinking", reply.reasoning)
        signed = {"type": "signature_delta", "signature": signature}
        yield {"type": "thinking", "thinking": "", "signature": ""}, [*thoughts, signed]
    if reply.redacted:
        yield {"type": "redacted_thinking", "data": sign(conversation, signature, "")}, []
    if reply.text:
        yield {"type": "text", "text": ""}, deltas("text_delta", "text", reply.text)
    for call in answer.calls("toolu_"):
        block: JsonObject = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        yield block, deltas("input_json_delta", "partial_json", call.arguments)
