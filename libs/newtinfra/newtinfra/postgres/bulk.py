"""A slow lane for statements that move files, so that the statements of turns do not wait behind them.

A commit waits until all earlier bytes of the write-ahead log are on disk, whoever wrote them. While files are
written back to back, every commit therefore waits for one. So they go one at a time, with rests between,
and they give way while this process runs other statements.
"""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

_REST = 2  # After a statement, the lane rests for this many times as long as the statement took.
_SAVED_SECONDS = 0.25  # An idle lane saves up this much rest, so that a lone photo goes at full speed.
_LONGEST_REST_SECONDS = 0.25  # A statement that was stuck does not hold the others up twice over.
_QUIET_SECONDS = 0.003  # One statement of a turn often follows another within this time.
_GIVE_WAY_SECONDS = 0.01  # A process that is never quiet still moves a chunk this often.


class BulkLane:
    def __init__(self, last_used: Callable[[], float]) -> None:
        self._last_used = last_used
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        self._busy = False
        self._rested_at = float("-inf")

    @asynccontextmanager
    async def enter(self, moved: int) -> AsyncIterator[None]:
        """Wait for the lane. The file that has `moved` the least goes first, so a small one overtakes."""
        loop = asyncio.get_running_loop()
        admitted = loop.create_future()
        heapq.heappush(self._waiting, (moved, next(self._arrivals), admitted))
        if not self._busy:
            self._admit_next()
        try:
            await admitted
        except asyncio.CancelledError:
            if not admitted.cancelled():  # The lane was ours already.
                self._admit_next()
            raise
        began = loop.time()
        try:
            yield
        finally:
            now = loop.time()
            rest = min((now - began) * _REST, _LONGEST_REST_SECONDS)
            self._rested_at = max(self._rested_at, began - _SAVED_SECONDS) + (now - began) + rest
            loop.call_at(self._rested_at, self._give_way, now)

    def _give_way(self, ended: float) -> None:
        """Wait for a quiet spell if others have used the database since our last statement `ended`."""
        loop, used = asyncio.get_running_loop(), self._last_used()
        until = min(used + _QUIET_SECONDS, ended + _GIVE_WAY_SECONDS)
        if used > ended and until > loop.time():
            loop.call_at(until, self._give_way, ended)
        else:
            self._admit_next()

    def _admit_next(self) -> None:
        self._busy = False
        while self._waiting and not self._busy:
            *_, admitted = heapq.heappop(self._waiting)
            if not admitted.cancelled():
                admitted.set_result(None)
                self._busy = True
