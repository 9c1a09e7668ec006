"""Streams whose call is over, kept for a moment in case another follows."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

import grpc

# Both are short, because a balancer chooses the replica only when a stream opens.
_IDLE_SECONDS = 0.25
_AGE_SECONDS = 10


class Stream(NamedTuple):
    call: "grpc.aio.StreamStreamCall[bytes, bytes]"
    opened_at: float


class IdleStreams:
    def __init__(self) -> None:
        self._idle: dict[Stream, asyncio.TimerHandle] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def take(self) -> Stream | None:
        """The one that has waited longest, so that all replicas keep getting calls."""
        while self._idle:
            self._idle.pop(stream := next(iter(self._idle))).cancel()
            if not stream.call.done():
                return stream
        return None

    def give_back(self, stream: Stream, ready: bool) -> None:
        loop = asyncio.get_running_loop()
        if ready and loop.time() - stream.opened_at < _AGE_SECONDS:
            self._idle[stream] = loop.call_later(_IDLE_SECONDS, self._retire, stream)
        else:
            self._retire(stream)

    def _retire(self, stream: Stream) -> None:
        self._idle.pop(stream, None)
        self._closing.add(task := asyncio.create_task(_close(stream)))
        task.add_done_callback(self._closing.discard)


async def _close(stream: Stream) -> None:
    """Not by cancelling: proxies take many resets for an attack."""
    with suppress(grpc.aio.AioRpcError, grpc.aio.InternalError):
        await stream.call.done_writing()
        await stream.call.code()
