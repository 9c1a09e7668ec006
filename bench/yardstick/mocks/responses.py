"""Each step of the script as a Chat Completions response, encoded once."""

from itertools import pairwise
from typing import Any

import msgspec

from bench.yardstick.mocks.script import REPLY, SLOT, STEPS, Call

DELTAS = 57  # with the role, finish and usage chunks: about 60
WRITES = 6
USAGE = b'"USAGE"'  # stands for the usage object until a response is sent


def _split(text: str, parts: int) -> list[str]:
    cuts = [len(text) * i // parts for i in range(parts + 1)]
    return [text[start:end] for start, end in pairwise(cuts)]


def _envelope(step: int, kind: str, choices: list[dict[str, Any]], **more: str) -> bytes:
    head = {"id": f"chatcmpl-{SLOT}-{step}", "object": kind, "created": 1790000000, "model": "fake"}
    return msgspec.json.encode({**head, "choices": choices, **more})


def _tool_call(step: int, index: int, call: Call, arguments: str) -> dict[str, Any]:
    function = {"name": call.tool, "arguments": arguments}
    return {"id": f"call_{SLOT}_{step}_{index}", "type": "function", "function": function}


def _arguments(call: Call) -> str:
    return msgspec.json.encode(call.arguments).decode()


def _whole(step: int, calls: list[Call]) -> bytes:
    message: dict[str, Any] = {"role": "assistant", "content": None if calls else REPLY}
    if calls:
        message["tool_calls"] = [_tool_call(step, i, call, _arguments(call)) for i, call in enumerate(calls)]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return _envelope(step, "chat.completion", [choice], usage="USAGE")


def _streamed(step: int, calls: list[Call]) -> list[bytes]:
    deltas: list[dict[str, Any]] = [{"role": "assistant", "content": None if calls else ""}]
    size = sum(len(_arguments(call)) for call in calls)
    for index, call in enumerate(calls):
        deltas.append({"tool_calls": [{"index": index, **_tool_call(step, index, call, "")}]})
        parts = _split(_arguments(call), round((DELTAS - len(calls)) * len(_arguments(call)) / size))
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": part}}]} for part in parts]
    if not calls:
        deltas += [{"content": part} for part in _split(REPLY, DELTAS)]
    choices: list[dict[str, Any]] = [{"index": 0, "delta": d, "finish_reason": None} for d in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"})
    chunks = [_envelope(step, "chat.completion.chunk", [choice]) for choice in choices]
    chunks += [_envelope(step, "chat.completion.chunk", [], usage="USAGE"), b"[DONE]"]
    frames = [b"data: %b\n\n" % chunk for chunk in chunks]
    cuts = [len(frames) * i // WRITES for i in range(WRITES + 1)]
    return [b"".join(frames[start:end]) for start, end in pairwise(cuts)]


WHOLE = [_whole(step, calls) for step, calls in enumerate(STEPS)]
STREAMED = [_streamed(step, calls) for step, calls in enumerate(STEPS)]
