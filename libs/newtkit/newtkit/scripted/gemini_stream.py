"""Write answers in the form of Gemini's `streamGenerateContent`."""

import msgspec

from newtapi.base import JsonObject
from newtkit.scripted.chat_request import thought_signature
from newtkit.scripted.script import Failure
from newtkit.scripted.stream import Events, StreamedAnswer, StreamEvent, data_event

_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
_FINISHES = {"cut": "MAX_TOKENS", "refused": "SAFETY"}


def error_body(failure: Failure) -> JsonObject:
    code = 500 if failure.status == 200 else failure.status
    status = failure.type or _STATUSES.get(code, "INTERNAL")
    return {"error": {"code": code, "message": failure.message, "status": status}}


def error_event(failure: Failure) -> StreamEvent:
    return data_event(error_body(failure))


def events(answer: StreamedAnswer) -> Events:
    reply, seen = answer.reply, answer.seen

    def chunk(part: JsonObject, **more: str) -> JsonObject:
        candidate = {"content": {"role": "model", "parts": [part]}, "index": 0, **more}
        return {"candidates": [candidate], "modelVersion": seen.model}

    # The host sends nothing before its first output, but a paced stream needs an event to begin with.
    yield data_event({"modelVersion": seen.model})
    for text in reply.chunks(reply.reasoning or ""):
        yield data_event(chunk({"text": text, "thought": True}), True)
    for text in reply.chunks(reply.text):
        yield data_event(chunk({"text": text}), True)
    finish = _FINISHES.get(reply.stop, "STOP")
    for index, call in enumerate(answer.calls("call_")):
        try:
            arguments = msgspec.json.decode(call.arguments or "{}", type=JsonObject)
        except (msgspec.DecodeError, RecursionError):
            # Arguments travel as an object, so the host drops a broken call and says so.
            finish = _FINISHES.get(reply.stop, "MALFORMED_FUNCTION_CALL")
            break
        function = {"name": call.name, "args": arguments} | ({"id": call.id} if call.id else {})
        signature = {} if index else {"thoughtSignature": thought_signature(call.name)}
        yield data_event(chunk({"functionCall": function, **signature}), True)
    last = chunk({"text": ""}, finishReason=finish)
    if reply.usage:
        last["usageMetadata"] = {
            "promptTokenCount": seen.usage.input_tokens,
            "cachedContentTokenCount": seen.usage.cached_tokens,
            "candidatesTokenCount": seen.usage.output_tokens,
            "totalTokenCount": seen.usage.input_tokens + seen.usage.output_tokens,
        }
    yield data_event(last)
