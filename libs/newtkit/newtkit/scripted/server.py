"""This HTTP server checks each request, asks the script, and streams its answer."""

import asyncio
import inspect
import logging
import re
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Self

from aiohttp import web

from newtapi.base import encode
from newtkit.scripted.cache import PromptCache
from newtkit.scripted.media import SIGNATURES
from newtkit.scripted.protocols import WIRES, answer
from newtkit.scripted.rules import Refusal, Rules, require
from newtkit.scripted.script import Failure, Reply
from newtkit.scripted.seen import Media, ProtocolName, Seen, api_key
from newtkit.scripted.serving import open_server
from newtkit.scripted.stream import StreamEvent

log = logging.getLogger(__name__)

Script = Callable[[Seen], Reply | Failure | Awaitable[Reply | Failure]]

_MAX_BODY = 32 * 1024 * 1024
_RECORDINGS = {"mp3": "audio/mpeg", "m4a": "audio/mp4"} | {
    name: f"audio/{name}" for name in ("wav", "ogg", "webm", "flac")
}
_STREAM = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}


class ScriptedModel:
    """This is a fake host for every model API that newt speaks. Closing it raises any error of the script."""

    def __init__(
        self,
        script: Script,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        api_key: str | None = None,
        context_window: int | None = None,
        rules: Rules | None = None,
        keep_seen: bool = True,
        # This turns the simulated prompt cache on or off. None follows `keep_seen`.
        cache: bool | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.script = script
        self.host = host
        self.port = port
        self.rules = rules or Rules()
        if context_window is not None:
            self.rules = replace(self.rules, context_window=context_window)
        self.seen: list[Seen] = []  # Each accepted request is added as soon as it arrives.
        self.refusals: list[str] = []
        self.requests = 0  # This counts accepted requests, even without `keep_seen`.
        self.transcribe: Callable[[Media], str | Failure] = lambda _: "This is a scripted transcript."
        self._api_key = api_key
        self._keep_seen = keep_seen
        self._cache = PromptCache(self.rules, clock) if (keep_seen if cache is None else cache) else None
        self._arrived = asyncio.Event()
        self._answering: set[asyncio.Task[object] | None] = set()
        self._error: Exception | None = None
        self._open = AsyncExitStack()

    async def __aenter__(self) -> Self:
        routes = [web.post(wire.path, partial(self._handle, protocol)) for protocol, wire in WIRES.items()]
        routes.append(web.post("/v1/audio/transcriptions", self._transcription))
        url = await self._open.enter_async_context(open_server(routes, self.host, self.port, _MAX_BODY))
        self.port = int(url.rpartition(":")[2])
        return self

    async def __aexit__(self, *_: object) -> None:
        # The set is emptied first, so that these requests do not look like clients that hung up.
        answering, self._answering = self._answering, set()
        for task in filter(None, answering):
            task.cancel()
        await self._open.aclose()
        if self._error:
            raise self._error

    def base_url(self, protocol: str) -> str:
        """Return the base URL to give to a route, or to the vendor's SDK."""
        if protocol not in WIRES:
            raise ValueError(f"unknown protocol {protocol!r}: use one of {', '.join(WIRES)}")
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{self.port}" + ("/v1" if protocol.startswith("openai") else "")

    async def wait_for(self, count: int) -> Seen:
        """Wait until that many requests are in `seen`, and return the last of them."""
        while len(self.seen) < count:
            self._arrived.clear()
            await self._arrived.wait()
        return self.seen[count - 1]

    async def _handle(self, protocol: ProtocolName, request: web.Request) -> web.StreamResponse:
        headers = {name.lower(): value for name, value in request.headers.items()}
        body = await request.read()
        if self._api_key is not None and api_key(headers) != self._api_key:
            return self._refuse(protocol, Failure(401, "Incorrect API key provided."))
        try:
            require(protocol != "gemini" or request.query.get("alt") == "sse", "This model needs `alt=sse`.")
            seen = WIRES[protocol].read(body, headers, self.rules)
        except Refusal as refusal:
            # Anthropic's 400s have no code, so a client must go by their message.
            code = None if protocol == "anthropic-messages" else refusal.code
            return self._refuse(protocol, Failure(400, str(refusal), code=code))
        seen.model = request.match_info.get("model", seen.model)
        self.requests += 1
        if self._keep_seen:
            self.seen.append(seen)
            self._arrived.set()
        task = asyncio.current_task()
        self._answering.add(task)
        try:
            return await self._play(request, seen, await self._ask(seen))
        except asyncio.CancelledError:
            if task in self._answering:
                seen.hung_up.set()
            raise
        except ConnectionError:
            seen.hung_up.set()
            return web.Response()
        finally:
            self._answering.discard(task)

    async def _transcription(self, request: web.Request) -> web.Response:
        form = await request.post()
        file = form.get("file")
        if self._api_key is not None and api_key(request.headers) != self._api_key:
            return self._refuse("openai-chat", Failure(401, "Incorrect API key provided."))
        if not isinstance(file, web.FileField) or "model" not in form:
            return self._refuse("openai-chat", Failure(400, "`file` and `model` are required."))
        with file.file:
            data = file.file.read()
        kind = _RECORDINGS.get(file.filename.rpartition(".")[2])
        if not (kind and re.match(SIGNATURES[kind], data, re.DOTALL)):
            return self._refuse("openai-chat", Failure(400, "Invalid file format."))
        heard = self.transcribe(Media(kind, data))
        if isinstance(heard, Failure):
            return _error_response("openai-chat", heard)
        return web.json_response({"text": heard})

    def _refuse(self, protocol: ProtocolName, failure: Failure) -> web.Response:
        self.refusals.append(f"{protocol}: {failure.message}")
        return _error_response(protocol, failure)

    async def _ask(self, seen: Seen) -> Reply | Failure:
        try:
            outcome = self.script(seen)
            if inspect.isawaitable(outcome):
                outcome = await outcome
            if not isinstance(outcome, Reply | Failure):
                raise TypeError(f"a script must return a Reply or a Failure, not {type(outcome).__name__}")
        except Exception as error:
            log.exception("the script failed")
            self._error = self._error or error
            # The status is not 500, or the client would retry, and the test would hang instead of failing.
            return Failure(400, f"The script raised {type(error).__name__}.")
        return outcome

    async def _play(self, request: web.Request, seen: Seen, outcome: Reply | Failure) -> web.StreamResponse:
        if isinstance(outcome, Failure):
            return await self._fail(request, seen, outcome)
        events = answer(seen, outcome, self.rules, self._cache)
        if outcome.delay or outcome.chunk_delay or outcome.hold:
            return await _stream(request, events, outcome)
        return web.Response(body=b"".join(event.data for event in events), headers=_STREAM)

    async def _fail(self, request: web.Request, seen: Seen, failure: Failure) -> web.StreamResponse:
        response = web.StreamResponse()
        if failure.after or (failure.status == 200 and failure.body is None) or failure.ending == "eof":
            reply = failure.after or Reply()
            events = list(answer(seen, reply, self.rules, self._cache))
            last_output = max((index for index, event in enumerate(events) if event.output), default=0)
            response = await _stream(request, events[: last_output + 1], reply)
            if failure.ending == "error":
                await response.write(WIRES[seen.protocol].error_event(failure).data)
        elif failure.ending == "error":
            return _error_response(seen.protocol, failure)
        if failure.ending == "stall":
            await asyncio.Future()
        if failure.ending == "disconnect" and request.transport:
            request.transport.close()
        return response


async def _stream(request: web.Request, events: Iterable[StreamEvent], reply: Reply) -> web.StreamResponse:
    response = web.StreamResponse(headers=_STREAM)
    await response.prepare(request)
    pause, hold = reply.delay, reply.hold
    started = False
    for event in events:
        if event.output:
            if pause:
                await asyncio.sleep(pause)
            pause, started = reply.chunk_delay, True
        await response.write(event.data)
        # A reply with no output at all still waits, after its opening event.
        if not started and reply.is_empty:
            await asyncio.sleep(pause)
            started = True
        if started and hold:
            await hold.wait()
            hold = None
    return response


def _error_response(protocol: ProtocolName, failure: Failure) -> web.Response:
    if failure.body is None:
        body, kind = encode(WIRES[protocol].error_body(failure)), "application/json"
    else:
        body, kind = failure.body.encode(), "text/html"
    return web.Response(status=failure.status, body=body, headers={"Content-Type": kind, **failure.headers})
