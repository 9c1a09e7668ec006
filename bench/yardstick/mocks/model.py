"""The fake model: plays the script, checks each request, and models an ideal prefix cache."""

import asyncio
import time
from collections.abc import Iterator

import msgspec
from aiohttp import web

from bench.yardstick.mocks.responses import STREAMED, USAGE, WHOLE, WRITES
from bench.yardstick.mocks.script import (
    GUIDANCE_PROOF,
    INSTRUCTIONS_PROOF,
    MARKER,
    MCP_TOOLS,
    SLOT,
    STEPS,
    ModelStats,
)
from bench.yardstick.mocks.serve import reply, serve

GAP_S = 0.003


class Request(msgspec.Struct):
    messages: list[msgspec.Raw]
    tools: list[msgspec.Raw] = []
    stream: bool | None = None


class Message(msgspec.Struct):
    role: str


class Position(msgspec.Struct):
    session: bytes
    turn: int
    step: int
    results: bytes  # the tool messages that answer the previous step


def locate(messages: list[bytes]) -> Position:
    """The step is the number of assistant messages after the last event that holds a marker."""
    step, results = 0, b""
    for message in reversed(messages):
        role = msgspec.json.decode(message, type=Message).role
        if role == "assistant":  # send_message repeats the marker, so these are not searched
            step += 1
        elif role == "tool":
            results += message if step == 0 else b""
        elif found := MARKER.findall(message):
            return Position(found[-1][0], int(found[-1][1]), step, results)
    raise web.HTTPBadRequest(text="no message holds a marker")


def faults(body: bytes, request: Request, at: Position) -> Iterator[str]:
    if at.step >= len(STEPS):
        yield "a model call after the turn's final reply"
    elif at.step:
        for call in STEPS[at.step - 1]:
            if call.proof.encode() not in at.results:
                yield f"a result of {call.tool} did not reach the model"
    else:
        if INSTRUCTIONS_PROOF.encode() not in body or GUIDANCE_PROOF.encode() not in body:
            yield "instructions did not reach the model"
        if len(request.tools) <= len(MCP_TOOLS):
            yield "tools were not all offered"
        if any(b"[[%b-t%d]]" % (at.session, turn) not in body for turn in {0, at.turn - 1} if at.turn):
            yield "earlier turns are missing from the history"


class Model:
    def __init__(self) -> None:
        self.stats = ModelStats()
        self.prefixes: set[int] = set()

    def cached_bytes(self, parts: list[bytes]) -> int:
        """The size of the longest run of leading parts that some earlier request also began with."""
        prefix = cached = 0
        for part in parts:
            prefix = hash((prefix, part))
            if prefix in self.prefixes:
                cached += len(part) + 1
            self.prefixes.add(prefix)
        return cached

    async def complete(self, http: web.Request) -> web.StreamResponse:
        body = await http.read()
        request = msgspec.json.decode(body, type=Request)
        messages = [bytes(message) for message in request.messages]
        at = locate(messages)
        marker, step = b"%b-t%d" % (at.session, at.turn), min(at.step, len(STEPS) - 1)
        cached = self.cached_bytes([b",".join(map(bytes, request.tools)), *messages])

        stats = self.stats
        stats.first_request.setdefault(marker.decode(), time.monotonic())
        stats.requests += 1
        stats.streamed += bool(request.stream)
        stats.request_bytes += len(body)
        stats.cached_bytes += cached
        for fault in faults(body, request, at):
            stats.faults[fault] = stats.faults.get(fault, 0) + 1

        usage = (
            b'{"prompt_tokens":%d,"completion_tokens":60,"total_tokens":%d,'
            b'"prompt_tokens_details":{"cached_tokens":%d}}'
        ) % (len(body) // 4, len(body) // 4 + 60, cached // 4)

        def fill(template: bytes) -> bytes:
            return template.replace(SLOT.encode(), marker).replace(USAGE, usage)

        if not request.stream:
            await asyncio.sleep(GAP_S * (WRITES - 1))
            return web.Response(body=fill(WHOLE[step]), content_type="application/json")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        for part in STREAMED[step][:-1]:
            await response.write(fill(part))
            await asyncio.sleep(GAP_S)
        await response.write_eof(fill(STREAMED[step][-1]))
        return response

    async def drain(self, _: web.Request) -> web.Response:
        stats, self.stats = self.stats, ModelStats()
        return reply(stats)


if __name__ == "__main__":
    model = Model()
    serve(web.post("/v1/chat/completions", model.complete), web.post("/drain", model.drain))
