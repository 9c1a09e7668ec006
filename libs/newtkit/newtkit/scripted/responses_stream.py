"""Write answers in the form of OpenAI's Responses API."""

import time
from itertools import count
from secrets import token_hex

from newtapi.base import JsonObject
from newtkit.scripted.responses_request import PLAIN_STEP, encrypt
from newtkit.scripted.script import Failure
from newtkit.scripted.stream import Events, StreamedAnswer, StreamEvent, WireCall, named_event, openai_error


def error_event(failure: Failure) -> StreamEvent:
    error = openai_error(failure)["error"]
    error["code"] = error["code"] or error["type"]
    if failure.event == "failed":
        return named_event(
            "response.failed", {"response": {"status": "failed", "output": [], "error": error}}
        )
    if failure.event == "flat":
        return named_event("error", {name: error[name] for name in ("code", "message", "param")})
    return named_event("error", {"error": error})


def events(answer: StreamedAnswer) -> Events:
    return _Stream(answer).events()


class _Stream:
    def __init__(self, answer: StreamedAnswer) -> None:
        self.answer = answer
        self.reply = answer.reply
        self.step = (PLAIN_STEP if self.reply.reasoning is None else "") + token_hex(12)
        self.numbers = count()
        self.output: list[JsonObject] = []

    def event(self, name: str, output: bool = False, /, **fields: object) -> StreamEvent:
        return named_event(f"response.{name}", {"sequence_number": next(self.numbers), **fields}, output)

    def events(self) -> Events:
        reply, usage = self.reply, self.answer.seen.usage
        response: JsonObject = {
            "id": f"resp_{self.step}",
            "object": "response",
            "created_at": int(time.time()),
            "model": self.answer.seen.model,
            "status": "in_progress",
            "output": self.output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }
        yield self.event("created", response=response)
        if reply.reasoning is not None:
            yield from self.reasoning(reply.reasoning)
        if reply.text:
            yield from self.message()
        for call in self.answer.calls("call_"):
            yield from self.call(call)
        if reply.usage:
            response["usage"] = {
                "input_tokens": usage.input_tokens,
                "input_tokens_details": {
                    "cached_tokens": usage.cached_tokens,
                    "cache_write_tokens": usage.cache_write_tokens,
                },
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": len(reply.reasoning or "") // 4},
                "total_tokens": usage.input_tokens + usage.output_tokens,
            }
        # A refusal with text is a completed response. One without text comes from the content filter.
        if reply.stop == "cut" or (reply.stop == "refused" and not reply.text):
            details = {"reason": "max_output_tokens" if reply.stop == "cut" else "content_filter"}
            yield self.event(
                "incomplete", response=response | {"status": "incomplete", "incomplete_details": details}
            )
        else:
            yield self.event("completed", response=response | {"status": "completed"})

    def added(self, item: JsonObject, output: bool = False) -> StreamEvent:
        return self.event("output_item.added", output, output_index=len(self.output), item=item)

    def done(self, item: JsonObject) -> StreamEvent:
        self.output.append(item)
        return self.event("output_item.done", output_index=len(self.output) - 1, item=item)

    def reasoning(self, text: str) -> Events:
        item: JsonObject = {"id": f"rs_{self.step}", "type": "reasoning", "summary": []}
        whole = dict(item)
        # The binding is empty unless the request asked for encrypted reasoning.
        for account in self.answer.seen.binding:
            whole["encrypted_content"] = encrypt(account, item["id"])
            # Like the real API's, this early copy is incomplete.
            item["encrypted_content"] = whole["encrypted_content"][:8]
        yield self.added(item, not text)
        if text:
            at = {"item_id": item["id"], "output_index": len(self.output), "summary_index": 0}
            part = {"type": "summary_text", "text": text}
            yield self.event("reasoning_summary_part.added", part=part | {"text": ""}, **at)
            for chunk in self.reply.chunks(text):
                yield self.event("reasoning_summary_text.delta", True, delta=chunk, **at)
            yield self.event("reasoning_summary_text.done", text=text, **at)
            yield self.event("reasoning_summary_part.done", part=part, **at)
            whole["summary"] = [part]
        yield self.done(whole)

    def message(self) -> Events:
        reply = self.reply
        item: JsonObject = {"id": f"msg_{self.step}_0", "type": "message", "role": "assistant"}
        if reply.phase:
            item["phase"] = reply.phase
        at = {"item_id": item["id"], "output_index": len(self.output), "content_index": 0}
        kind, field = ("refusal", "refusal") if reply.stop == "refused" else ("output_text", "text")
        part: JsonObject = {"type": kind, field: reply.text}
        in_part = at
        if kind == "output_text":
            part["annotations"], in_part = [], at | {"logprobs": []}
        yield self.added(item | {"status": "in_progress", "content": []})
        yield self.event("content_part.added", part=part | {field: ""}, **at)
        for chunk in reply.chunks(reply.text):
            yield self.event(f"{kind}.delta", True, delta=chunk, **in_part)
        yield self.event(f"{kind}.done", **in_part | {field: reply.text})
        yield self.event("content_part.done", part=part, **at)
        yield self.done(item | {"status": self.status(), "content": [part]})

    def call(self, call: WireCall) -> Events:
        item_id = f"fc_{self.step}_{len(self.output)}"
        item = {"id": item_id, "type": "function_call", "call_id": call.id, "name": call.name}
        at: JsonObject = {"item_id": item_id, "output_index": len(self.output)}
        yield self.added(item | {"status": "in_progress", "arguments": ""}, not call.arguments)
        for chunk in self.reply.chunks(call.arguments):
            yield self.event("function_call_arguments.delta", True, delta=chunk, **at)
        yield self.event("function_call_arguments.done", name=call.name, arguments=call.arguments, **at)
        yield self.done(item | {"status": self.status(), "arguments": call.arguments})

    def status(self) -> str:
        """Return the status of the item being written. Only the last item can be cut."""
        reply = self.reply
        items = (reply.reasoning is not None) + bool(reply.text) + len(reply.calls)
        return "incomplete" if reply.stop == "cut" and len(self.output) == items - 1 else "completed"
