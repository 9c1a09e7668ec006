"""This fake model uses almost no CPU, so that a load test measures newt alone.

It never parses a request, so unlike the scripted model it refuses nothing. Each answer is rendered once and
carries its number in a tool call's arguments. The last such number in a request says which answer comes next.
"""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from itertools import count

from aiohttp import web

from newt_cli.loadtest.workload import LOOKUP, SAVE, SEND, ModelPace, page_path
from newtcore.codec import JsonObject, estimate_tokens
from newtkit.scripted import Call, ProtocolName, Reply, Rules, Seen, Usage
from newtkit.scripted.protocols import WIRES
from newtkit.scripted.serving import open_server
from newtkit.scripted.stream import StreamedAnswer

_MARK = b"fake-step-"
_HAS_TOOLS = f'"name":"{LOOKUP}"'.encode()
_TOKEN = "word "
# Answers are rendered once with these placeholders, which each request then replaces.
_ID, _INPUT = "idOfTheRequest", 987_654_321_000
_STREAM = {"Content-Type": "text/event-stream"}


def open_fake_model(
    pace: ModelPace, host: str = "127.0.0.1", port: int = 0, on_request: Callable[[], None] = lambda: None
) -> AbstractAsyncContextManager[str]:
    """Serve the model, and yield the base URL for `anthropic-messages`. The other protocols add `/v1`."""
    routes = [
        web.post(wire.path, _Endpoint(protocol, pace, on_request).answer) for protocol, wire in WIRES.items()
    ]
    return open_server(routes, host, port)


def base_url(url: str, protocol: str) -> str:
    return url if protocol == "anthropic-messages" else f"{url}/v1"


def _calls(step: int, steps: int) -> list[tuple[str, JsonObject]]:
    mark = f"{_MARK.decode()}{step:03}"
    if step == steps - 1:
        return [(SEND, {"text": mark}), ("end_turn", {})]
    if step == steps - 2 and step:
        return [(SAVE, {"text": mark})]
    return [("read_file", {"path": page_path(0)}), (LOOKUP, {"text": mark})]


class _Stream:
    def __init__(self, protocol: ProtocolName, tokens: int, calls: list[Call]) -> None:
        self._output = tokens
        seen = Seen(protocol=protocol, model="fake", headers={}, body=b"", binding=("", ""))
        seen.usage = Usage(_INPUT, output_tokens=tokens)
        reply = Reply(_TOKEN * tokens, calls, chunk_size=len(_TOKEN))
        events = list(WIRES[protocol].events(StreamedAnswer(seen, reply, Rules())))
        paced = [number for number, event in enumerate(events) if event.output][:tokens]
        data = [event.data for event in events]
        self.head = b"".join(data[: paced[0]])
        self.tokens = data[paced[0] : paced[-1] + 1]
        self.text = b"".join(self.tokens)
        self.tail = b"".join(data[paced[-1] + 1 :])

    def fill(self, data: bytes, request: int, input_tokens: int) -> bytes:
        return (
            data.replace(_ID.encode(), b"%d" % request)
            .replace(b"%d" % _INPUT, b"%d" % input_tokens)
            .replace(b"%d" % (_INPUT + self._output), b"%d" % (input_tokens + self._output))
        )


class _Endpoint:
    def __init__(self, protocol: ProtocolName, pace: ModelPace, on_request: Callable[[], None]) -> None:
        def stream(calls: list[tuple[str, JsonObject]]) -> _Stream:
            made = [Call(name, arguments, f"call_{_ID}_{n}") for n, (name, arguments) in enumerate(calls)]
            return _Stream(protocol, pace.tokens, made)

        self._seconds = pace.seconds
        self._steps = [stream(_calls(step, pace.calls)) for step in range(pace.calls)]
        self._text = stream([])
        self._checkpoint = stream([("checkpoint", {"memory": ["This is a load test."]})])
        self._requests = count()
        self._on_request = on_request

    async def answer(self, request: web.Request) -> web.StreamResponse:
        body = await request.read()
        self._on_request()
        stream = self._choose(body)
        fill = partial(stream.fill, request=next(self._requests), input_tokens=estimate_tokens(len(body)))
        if not self._seconds:
            return web.Response(body=fill(stream.head) + stream.text + fill(stream.tail), headers=_STREAM)
        response = web.StreamResponse(headers=_STREAM)
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(fill(stream.head))
            await self._trickle(response, stream.tokens)
            await response.write_eof(fill(stream.tail))
        return response

    def _choose(self, body: bytes) -> _Stream:
        mark = body.rfind(_MARK)
        if body.find(b"<compaction>", max(mark, 0)) >= 0:
            return self._checkpoint
        if _HAS_TOOLS not in body:  # Only the mock app's tools are safe to call.
            return self._text
        last = body[mark + len(_MARK) :][:3] if mark >= 0 else b""
        return self._steps[(int(last) + 1) % len(self._steps) if last.isdigit() else 0]

    async def _trickle(self, response: web.StreamResponse, tokens: list[bytes]) -> None:
        """Send the tokens at an even pace. If the server falls behind, it sends all overdue ones together."""
        clock = asyncio.get_running_loop().time
        began, gap, sent = clock(), self._seconds / len(tokens), 0
        while sent < len(tokens):
            await asyncio.sleep(began + (sent + 1) * gap - clock())
            due = max(sent + 1, int((clock() - began) / gap))
            await response.write(b"".join(tokens[sent:due]))
            sent = due
