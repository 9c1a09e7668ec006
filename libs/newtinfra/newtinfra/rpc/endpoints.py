"""`Endpoints` is the answering end of `MultiplexService`. It runs a service's function for each call."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVarTuple

import grpc

from newt.v1.multiplex_pb2 import Start
from newtcore.errors import Invalid, NotSent, Unavailable
from newtinfra.rpc.methods import CALLS, WATCHES, Method, Response
from newtinfra.rpc.pieces import CANCEL, CLOSING, END, FAILURE, KEEP, NO_CALL, RESPONSE, START, Joiner, Outbox
from newtinfra.rpc.transport import REPLICA, is_expected, request_limit, write_failure
from newtinfra.settings import Settings
from newtinfra.tasks import Tasks
from newtinfra.telemetry.hops import Answering

log = logging.getLogger(__name__)

Arguments = TypeVarTuple("Arguments")
_Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"
_Work: TypeAlias = Callable[..., Awaitable[None]]

_UNWIND_SECONDS = 2


@dataclass(slots=True)
class Responses(Generic[Response]):
    """A handler sends one call's responses to its caller through this."""

    _outbox: Outbox
    _call: int
    _dump: Callable[[Response], bytes]

    def put(self, response: Response, *, urgent: bool = False) -> None:
        """Send the response: at once if it is urgent, and otherwise within a few milliseconds."""
        self._outbox.put(self._call, RESPONSE, self._dump(response), urgent=urgent)


class Endpoints:
    def __init__(self, settings: Settings) -> None:
        self.handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            path: grpc.stream_stream_rpc_method_handler(partial(self._serve, path))
            for path in (CALLS, WATCHES)
        }
        self.services: set[str] = set()
        self._request_bytes = request_limit(settings)
        self._replica = secrets.token_hex(8)
        self._methods: dict[str, tuple[Method[Any, Any], _Work]] = {}
        self._streams: dict[_Stream, str] = {}  # This maps each open stream to its path.
        self._work = Tasks()
        self._stopping = False

    def unary(
        self, method: Method[tuple[*Arguments], Response], answer: Callable[[*Arguments], Awaitable[Response]]
    ) -> None:
        async def work(responses: Responses[Response], *arguments: *Arguments) -> None:
            responses.put(await answer(*arguments), urgent=True)

        self.streaming(method, work)

    def streaming(
        self,
        method: Method[tuple[*Arguments], Response],
        work: Callable[[Responses[Response], *Arguments], Awaitable[None]],
    ) -> None:
        self._methods[method.path] = method, work
        self.services.add(method.service)

    def begin_stopping(self) -> None:
        """Tell callers to use another replica, and fail their watches, which never end by themselves."""
        self._stopping = True
        for stream, path in self._streams.items():
            stream.begin_stopping(end_calls=path == WATCHES)

    async def unwound(self) -> None:
        """Wait for cancelled calls to clean up, since gRPC reports that it has stopped before they do."""
        if self._work:
            await asyncio.wait(self._work, timeout=_UNWIND_SECONDS)

    async def _serve(self, path: str, _: object, context: _Context) -> None:
        if self._stopping:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the service is stopping")
        stream = _Stream(self._methods, self._request_bytes, self._work)
        self._streams[stream] = path
        try:
            with suppress(grpc.aio.InternalError):  # The caller has gone.
                await context.send_initial_metadata(((REPLICA, self._replica),))
                await stream.run(context)
        finally:
            del self._streams[stream]


class _Stream:
    """This answers the calls of one stream, each in a task of its own."""

    def __init__(self, methods: dict[str, tuple[Method[Any, Any], _Work]], limit: int, work: Tasks) -> None:
        self._methods = methods
        self._limit = limit
        self._work = work
        self._kept: list[bytes] = []
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._cancelled: set[int] = set()
        self._outbox = Outbox(self._calls)
        self._ends_calls = False

    def begin_stopping(self, end_calls: bool) -> None:
        self._outbox.put(NO_CALL, CLOSING)
        self._ends_calls = end_calls
        if end_calls:
            self._cancel_all()

    async def run(self, context: _Context) -> None:
        writing, joiner = self._work.spawn(self._write(context)), Joiner(self._limit)
        try:
            while isinstance(message := await context.read(), bytes):
                for call, kind, data in joiner.read(message):
                    if kind == KEEP:
                        self._kept.append(data)
                    elif kind == START:
                        self._start(call, data)
                    elif kind == CANCEL:
                        self._cancel(call)
        finally:
            writing.cancel()
            self._cancel_all()

    async def _write(self, context: _Context) -> None:
        with suppress(grpc.aio.InternalError):  # The caller has gone, which also ends the reading.
            while True:
                await self._outbox.due()
                if message := self._outbox.take():
                    await context.write(message)

    def _start(self, call: int, data: bytes) -> None:
        self._calls[call] = task = self._work.spawn(self._answer(call, data))
        task.add_done_callback(partial(self._end, call))
        if self._ends_calls:
            self._cancel(call)

    def _cancel(self, call: int) -> None:
        # A second cancel would interrupt the cleanup.
        if call in self._calls and call not in self._cancelled:
            self._cancelled.add(call)
            self._calls[call].cancel()

    def _cancel_all(self) -> None:
        for call in self._calls:
            self._cancel(call)

    async def _answer(self, call: int, data: bytes) -> None:
        if len(data) > self._limit:
            raise NotSent(f"the service takes no request of more than {self._limit} bytes")
        start = Start.FromString(data)
        if start.method not in self._methods:
            raise NotSent(f"the service has no method {start.method}")
        method, work = self._methods[start.method]
        with Answering(method.path, start.scope):
            try:
                request = method.request.load(start.request)
            except Invalid as error:
                # The caller is another version of newt, as during an upgrade, so its turn must not fail.
                raise NotSent(f"{method.path} cannot read its request: {error}") from None
            if method.kept and start.kept:
                request = method.kept.put(request, self._kept[start.kept - 1])
            del data, start  # A call may last minutes, and these hold two more copies of its request.
            try:
                await work(Responses(self._outbox, call, method.response.dump), *request)
            except Exception as error:
                if not is_expected(error):
                    log.exception("%s failed", method.path)
                raise

    def _end(self, call: int, task: asyncio.Task[None]) -> None:
        del self._calls[call]
        self._cancelled.discard(call)
        if task.cancelled() and self._ends_calls:
            self._outbox.put(call, FAILURE, write_failure(Unavailable("the service is stopping")))
        elif not task.cancelled() and (error := task.exception()):
            self._outbox.put(call, FAILURE, write_failure(error))
        else:
            self._outbox.put(call, END)
