"""Time out gRPC calls whose request never finishes. gRPC itself would wait for ever.

gRPC hands over a message only once it is complete, so its size is unknown until then. The deadline therefore
allows for the largest possible message, and a late message is assumed to use that much memory.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from inspect import isasyncgenfunction
from typing import Any

import grpc

from newtinfra.settings.tables import Limits

_LATE_SECONDS = 1


class RequestDeadlines(grpc.aio.ServerInterceptor):
    """This serves every method as client-streaming, since only such a handler can time out its request."""

    def __init__(self, limits: Limits, message_bytes: int) -> None:
        self._seconds = limits.request_seconds * (1 + message_bytes / (1 << 20))
        self._most_late = max(limits.unfinished_bytes // message_bytes, 1)
        # These are the deadlines of the messages that are late, oldest first.
        self._late: dict[asyncio.Timeout, None] = {}

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        if (handler := await continuation(handler_call_details)) is None:
            return None
        serve = handler.unary_unary or handler.unary_stream or handler.stream_unary or handler.stream_stream

        async def bounded(_: object, context: Any) -> Any:
            if handler.request_streaming:
                request = self._read_all(context)
            elif (request := await self._read(context)) is grpc.aio.EOF:
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the call has no request")
            if not isasyncgenfunction(serve):
                return await serve(request, context)
            async for answer in serve(request, context):
                await context.write(answer)
            return None

        codecs = handler.request_deserializer, handler.response_serializer
        if handler.response_streaming:
            return grpc.stream_stream_rpc_method_handler(bounded, *codecs)
        return grpc.stream_unary_rpc_method_handler(bounded, *codecs)

    async def _read_all(self, context: Any) -> AsyncIterator[Any]:
        while (request := await self._read(context)) is not grpc.aio.EOF:
            yield request

    async def _read(self, context: Any) -> Any:
        deadline = asyncio.timeout(self._seconds)
        marking = asyncio.get_running_loop().call_later(_LATE_SECONDS, self._mark_late, deadline)
        try:
            async with deadline:
                return await context.read()
        except TimeoutError:
            reason = "the request came too slowly (limits.request_seconds, limits.unfinished_bytes)"
            await context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, reason)
        finally:
            marking.cancel()
            self._late.pop(deadline, None)

    def _mark_late(self, deadline: asyncio.Timeout) -> None:
        self._late[deadline] = None
        if len(self._late) > self._most_late:
            oldest = next(iter(self._late))
            del self._late[oldest]
            if not oldest.expired():
                oldest.reschedule(0)
