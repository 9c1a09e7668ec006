"""Pack the pieces of many calls into the messages of one stream, and unpack them. Both ends use this."""

import asyncio
from collections import deque
from collections.abc import Iterator, Sized
from typing import NamedTuple, TypeAlias

from newt.v1 import multiplex_pb2

Kind: TypeAlias = "multiplex_pb2.Piece.Kind.ValueType"

START = multiplex_pb2.Piece.KIND_START
CANCEL = multiplex_pb2.Piece.KIND_CANCEL
KEEP = multiplex_pb2.Piece.KIND_KEEP
RESPONSE = multiplex_pb2.Piece.KIND_RESPONSE
END = multiplex_pb2.Piece.KIND_END
FAILURE = multiplex_pb2.Piece.KIND_FAILURE
CLOSING = multiplex_pb2.Piece.KIND_CLOSING

NO_CALL = 0
PIECE_BYTES = 256 << 10
_BATCH_BYTES = 512 << 10  # A message ends with the piece that takes it past this size.
_ENVELOPE_BYTES = 20  # A piece adds at most this many bytes to its data.
MESSAGE_BYTES = _BATCH_BYTES + PIECE_BYTES + _ENVELOPE_BYTES

# After a message the sender pauses, so that the next one holds more. The pause grows with the number of open
# calls, since a single call gains nothing by waiting.
_PAUSE_SECONDS_PER_CALL = 0.0002
_SHORTEST_PAUSE_SECONDS = 0.001  # The event loop has no shorter timer.
_LONGEST_PAUSE_SECONDS = 0.005


class _Piece(NamedTuple):
    kind: Kind
    data: bytes
    more: bool


class Outbox:
    """Pieces wait here to be sent. Calls take turns to fill a message, so a large one delays no other."""

    def __init__(self, open_calls: Sized) -> None:
        self._open_calls = open_calls
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[int, deque[_Piece]] = {}  # The call whose turn is next comes first.
        self._due = asyncio.Event()
        self._linger: asyncio.TimerHandle | None = None
        self._taken_at = 0.0

    def put(self, call: int, kind: Kind, data: bytes = b"", *, urgent: bool = True) -> None:
        """Add a piece. Unless it is urgent, it waits a few milliseconds to share a message with others."""
        pieces = self._waiting.setdefault(call, deque())
        for start in range(0, len(data) or 1, PIECE_BYTES):
            end = start + PIECE_BYTES
            pieces.append(_Piece(kind, data[start:end], end < len(data)))
        if urgent:
            self.hurry()
        elif self._linger is None:
            self._linger = self._loop.call_later(_LONGEST_PAUSE_SECONDS, self.hurry)

    def hurry(self) -> None:
        self._due.set()

    def withdraw(self, call: int) -> bool:
        """Drop the call's pieces. Return True if its start was among them, so that it never began."""
        pieces = self._waiting.pop(call, None)
        return pieces is not None and pieces[0].kind == START

    async def due(self) -> None:
        """Wait until the next message should be sent. The caller then gets it from `take`."""
        await self._due.wait()
        pause = min(len(self._open_calls) * _PAUSE_SECONDS_PER_CALL, _LONGEST_PAUSE_SECONDS)
        if (left := self._taken_at + pause - self._loop.time()) >= _SHORTEST_PAUSE_SECONDS / 2:
            await asyncio.sleep(left)

    def take(self) -> bytes:
        """Return the next message, which is empty if nothing waits."""
        waiting, batch, room = self._waiting, multiplex_pb2.Batch(), _BATCH_BYTES
        while waiting and room > 0:
            call = NO_CALL if NO_CALL in waiting else next(iter(waiting))  # A KEEP must precede its use.
            pieces = waiting.pop(call)
            kind, data, more = pieces.popleft()
            batch.pieces.add(call=call, kind=kind, data=data, more=more)
            room -= len(data) + _ENVELOPE_BYTES
            if pieces:
                waiting[call] = pieces
        if waiting:
            self.hurry()
        else:
            self._due.clear()
            self._taken_at = self._loop.time()  # We pause only after a message that emptied the outbox.
        if self._linger:
            self._linger.cancel()
            self._linger = None
        return batch.SerializeToString()


class Joiner:
    """This reads a stream's messages, and joins the data that was cut into several pieces."""

    def __init__(self, limit: float = float("inf")) -> None:
        """Data over `limit` is cut short, but stays over the limit, so that the caller can refuse it."""
        self._limit = limit
        self._begun: dict[int, bytearray] = {}

    def read(self, message: bytes) -> Iterator[tuple[int, Kind, bytes]]:
        for piece in multiplex_pb2.Batch.FromString(message).pieces[:]:
            call, kind = piece.call, piece.kind
            if kind == CANCEL:
                self._begun.pop(call, None)
            if not (piece.more or call in self._begun):
                yield call, kind, piece.data
                continue
            if len(begun := self._begun.setdefault(call, bytearray())) <= self._limit:
                begun += piece.data
            if not piece.more:
                yield call, kind, bytes(self._begun.pop(call))
