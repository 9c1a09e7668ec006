"""`Stream` is the calling end of one stream, which carries many calls at once."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import TypeAlias

import grpc

from newtcore.errors import CutOff, NewtError, NotSent
from newtinfra.rpc.pieces import (
    CANCEL,
    CLOSING,
    FAILURE,
    KEEP,
    NO_CALL,
    PIECE_BYTES,
    RESPONSE,
    START,
    Joiner,
    Outbox,
)
from newtinfra.rpc.transport import read_failure

Duplex: TypeAlias = "grpc.aio.StreamStreamCall[bytes, bytes]"
# This holds a call's responses, and then None or its error.
Answers: TypeAlias = asyncio.Queue[bytes | NewtError | None]

_KEPT_BYTES = 8 << 20  # The server keeps no more than this for one stream.


class Stream:
    def __init__(self, peer: str, duplex: Duplex) -> None:
        self._peer = peer
        self._duplex = duplex
        self._clock: Callable[[], float] = asyncio.get_running_loop().time
        self._numbers = count(1)
        self._kept: dict[bytes, int] = {}
        self._kept_bytes = 0
        self.calls: dict[int, Answers] = {}
        self._outbox = Outbox(self.calls)
        self.heard_at = self._clock()
        self.retired = False

    def start(self, start: bytes) -> tuple[int, Answers]:
        """Begin a call, and return its number with the queue for its answers."""
        call = next(self._numbers)
        self.calls[call] = answers = Answers()
        self._outbox.put(call, START, start)
        return call, answers

    def keep(self, data: bytes) -> int:
        """Have the server keep the data, and return its number. Return 0 if there is no room for it."""
        if data not in self._kept:
            if len(data) > PIECE_BYTES or self._kept_bytes + len(data) > _KEPT_BYTES:
                return 0
            self._kept[data] = len(self._kept) + 1
            self._kept_bytes += len(data)
            self._outbox.put(NO_CALL, KEEP, data)
        return self._kept[data]

    def cancel(self, call: int) -> None:
        """Ask the server to stop the call. Answers may still arrive until it has stopped."""
        if call in self.calls:
            if self._outbox.withdraw(call):
                self._end(call, None)
            self._outbox.put(call, CANCEL)  # The server may hold the first pieces of a withdrawn start.

    def retire(self) -> None:
        """Take no more calls, and close when the open ones have ended."""
        self.retired = True
        self._outbox.hurry()

    async def run(self) -> None:
        """Carry calls until the stream ends, and then fail those that are still open."""
        writing = asyncio.create_task(self._write())
        cause = "the stream has ended"
        try:
            await self._read()
        except grpc.aio.AioRpcError as error:
            cause = f"{error.code().name}: {error.details()}"
        finally:
            self.retired = True
            writing.cancel()
            self._duplex.cancel()
            for call in list(self.calls):
                kind = NotSent if self._outbox.withdraw(call) else CutOff
                self._end(call, kind(f"{self._peer}: {cause}"))

    async def _read(self) -> None:
        joiner = Joiner()
        while isinstance(message := await self._duplex.read(), bytes):
            self.heard_at = self._clock()
            for call, kind, data in joiner.read(message):
                if kind == CLOSING:
                    self.retire()
                elif call not in self.calls:
                    continue
                elif kind == RESPONSE:
                    self.calls[call].put_nowait(data)
                else:
                    self._end(call, read_failure(self._peer, data) if kind == FAILURE else None)

    async def _write(self) -> None:
        # A failure to write also ends the reading, which reports it.
        with suppress(grpc.aio.AioRpcError, grpc.aio.InternalError):
            while self.calls or not self.retired:
                await self._outbox.due()
                if self._duplex.done():
                    return  # What stays in the outbox was certainly not sent.
                if message := self._outbox.take():
                    await self._duplex.write(message)
            # We close the stream and do not cancel it, since proxies mistake many resets for an attack.
            await self._duplex.done_writing()

    def _end(self, call: int, error: NewtError | None) -> None:
        self.calls.pop(call).put_nowait(error)
        if self.retired and not self.calls:
            self._outbox.hurry()
