"""Keep streams to a service's replicas, and choose one for each call.

A balancer chooses a replica only when a stream opens. So while all known replicas are busy, we keep opening
streams to discover more. We hold one stream for each replica, and send each call to the replica that is
running the fewest of our calls.
"""

import asyncio
from collections.abc import Callable

import grpc

from newtcore.errors import NotSent
from newtinfra.rpc.stream import Duplex, Stream
from newtinfra.rpc.transport import REPLICA
from newtinfra.tasks import Tasks

# A stream that has been silent for this long takes no call. Its replica may be frozen, and we could not tell
# whether a tool call that we sent there had run.
_SILENCE_SECONDS = 0.25
# The pause before we open another stream doubles for as long as new streams lead only to known replicas.
_FIRST_PAUSE_SECONDS = 0.004
_LONGEST_PAUSE_SECONDS = 0.5
_AGE_SECONDS = 5  # No stream takes calls for longer, so that a balancer can take a replica out, or stop.
_ACCEPT_SECONDS = 10
# We try this often to open a stream, because a server that begins to stop cancels the streams that have not
# yet reached a handler.
_TRIES = 3


class Streams:
    def __init__(self, peer: str, start: Callable[[], Duplex]) -> None:
        self._peer = peer
        self._start = start
        self._loop = asyncio.get_running_loop()
        self._replicas: dict[str, list[Stream]] = {}  # Only the last stream to a replica takes calls.
        self._opening = 0
        self._opened_at = 0.0
        self._pause = _FIRST_PAUSE_SECONDS
        # This gets the outcome of the next attempt to open a stream.
        self._next: asyncio.Future[Stream | NotSent] = self._loop.create_future()
        self._tasks = Tasks()

    async def choose(self) -> Stream:
        """Return a stream to the least busy replica, or open one. Raise `NotSent` if none opens."""
        tries = _TRIES
        while True:
            loads = {
                replica: sum(len(stream.calls) for stream in streams)
                for replica, streams in self._replicas.items()
                if self._is_fit(streams[-1])
            }
            if loads:
                if all(loads.values()) and self._loop.time() - self._opened_at >= self._pause:
                    self._open_another()
                chosen = min(loads, key=loads.__getitem__)
                self._replicas[chosen] = streams = self._replicas.pop(chosen)  # Ties now go to the others.
                return streams[-1]
            # A stream that is slow to open may have met a frozen replica, so we open another beside it.
            if not self._opening or self._loop.time() - self._opened_at >= _LONGEST_PAUSE_SECONDS:
                self._open_another()
            opened, _ = await asyncio.wait([self._next], timeout=_LONGEST_PAUSE_SECONDS)
            for outcome in map(asyncio.Future.result, opened):
                if isinstance(outcome, Stream):
                    # We skip the check for silence, since our own loop may have stalled.
                    if not outcome.retired:
                        return outcome
                elif not (tries := tries - 1):
                    raise NotSent(str(outcome))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _is_fit(self, stream: Stream) -> bool:
        return not stream.retired and self._loop.time() - stream.heard_at < _SILENCE_SECONDS

    def _open_another(self) -> None:
        self._opened_at = self._loop.time()
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        self._opening += 1
        self._tasks.spawn(self._open())

    async def _open(self) -> None:
        try:
            replica, stream = await self._accepted()
        except NotSent as error:
            self._announce(error)
        else:
            await self._hold(replica, stream)

    async def _accepted(self) -> tuple[str, Stream]:
        try:
            duplex = self._start()
            try:
                async with asyncio.timeout(_ACCEPT_SECONDS):
                    headers = dict(tuple(await duplex.initial_metadata() or ()))
            except TimeoutError:
                duplex.cancel()
                raise NotSent(f"{self._peer}: no replica answered within {_ACCEPT_SECONDS} s") from None
            if REPLICA not in headers:
                raise NotSent(f"{self._peer}: {(await duplex.code()).name}: {await duplex.details()}")
            return str(headers[REPLICA]), Stream(self._peer, duplex)
        except grpc.aio.UsageError:
            raise NotSent(f"{self._peer}: the channel is closed") from None
        finally:
            self._opening -= 1

    async def _hold(self, replica: str, stream: Stream) -> None:
        streams = self._replicas.setdefault(replica, [])
        if streams and self._is_fit(streams[-1]):
            stream.retire()
            streams.insert(0, stream)
        else:
            if streams:
                streams[-1].retire()
            streams.append(stream)
            self._pause = _FIRST_PAUSE_SECONDS  # There may be more replicas to find.
        self._announce(streams[-1])
        aging = self._loop.call_later(_AGE_SECONDS, stream.retire)
        try:
            await stream.run()
        finally:
            aging.cancel()
            streams.remove(stream)
            if not streams:
                del self._replicas[replica]

    def _announce(self, outcome: Stream | NotSent) -> None:
        self._next.set_result(outcome)
        self._next = self._loop.create_future()
