"""Write answers in the form of Chat Completions."""

import time
from collections.abc import Iterator
from secrets import token_hex

from newtapi.base import JsonObject
from newtkit.scripted.chat_request import reasoning_details, thought_signature
from newtkit.scripted.script import Failure
from newtkit.scripted.stream import Events, StreamedAnswer, StreamEvent, data_event, openai_error


def error_event(failure: Failure) -> StreamEvent:
    return data_event(openai_error(failure))


def events(answer: StreamedAnswer) -> Events:
    reply, seen = answer.reply, answer.seen
    head = {
        "id": f"chatcmpl-{token_hex(12)}",
        "object": "chat.completion.chunk",
        "created": int(time.time()),
        "model": seen.model,
    }

    def chunk(delta: JsonObject, finish: str | None = None, output: bool = False) -> StreamEvent:
        return data_event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}, output)

    yield chunk({"role": "assistant", "content": ""})
    for delta in _deltas(answer):
        yield chunk(delta, output=True)
    if reply.stop == "cut":
        yield chunk({}, "length")
    elif reply.stop == "refused" and not reply.text:
        yield chunk({}, "content_filter")
    else:
        yield chunk({}, "tool_calls" if reply.calls and answer.rules.chat_host != "gemini" else "stop")
    if reply.usage and seen.wants_usage:
        usage = {
            "prompt_tokens": seen.usage.input_tokens,
            "prompt_tokens_details": {
                "cached_tokens": seen.usage.cached_tokens,
                "cache_write_tokens": seen.usage.cache_write_tokens,
            },
            "completion_tokens": seen.usage.output_tokens,
            "total_tokens": seen.usage.input_tokens + seen.usage.output_tokens,
        }
        yield data_event(head | {"choices": [], "usage": usage})
    yield StreamEvent(b"data: [DONE]\n\n")


def _deltas(answer: StreamedAnswer) -> Iterator[JsonObject]:
    reply, host = answer.reply, answer.rules.chat_host
    if reply.reasoning is not None and host == "openrouter":
        yield from ({"reasoning_details": [detail]} for detail in reasoning_details(reply.reasoning))
    elif reply.reasoning and host not in ("openai", "gemini"):
        yield from ({"reasoning_content": chunk} for chunk in reply.chunks(reply.reasoning))
    field = "refusal" if reply.stop == "refused" else "content"
    yield from ({field: chunk} for chunk in reply.chunks(reply.text))
    for index, call in enumerate(answer.calls("call_")):
        call_id = call.id[-9:] if host == "mistral" else call.id
        start: JsonObject = {"id": call_id} if call_id else {}
        start["type"] = "function"
        if host == "gemini":  # Gemini sends each call whole, and without an index.
            if index == 0:
                start["extra_content"] = {"google": {"thought_signature": thought_signature(call.name)}}
            yield {"tool_calls": [start | {"function": {"name": call.name, "arguments": call.arguments}}]}
            continue
        yield {"tool_calls": [start | {"index": index, "function": {"name": call.name, "arguments": ""}}]}
        for chunk in reply.chunks(call.arguments):
            yield {"tool_calls": [{"index": index, "function": {"arguments": chunk}}]}
