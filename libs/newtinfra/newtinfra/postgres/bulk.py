"""`BulkLane` paces the statements that write files, so that turns' statements do not wait behind them.

A commit waits until all earlier bytes of the write-ahead log are on disk, whoever wrote them. If chunks of
files were written back to back, every commit would wait for a chunk. So the lane writes one chunk at a time,
rests between chunks, and waits briefly while this process runs other statements.
"""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

_REST = 2  # After a statement, the lane rests for this many times as long as the statement took.
_SAVED_SECONDS = 0.25  # Up to this much idle time counts as rest, so a single photo goes at full speed.
_LONGEST_REST_SECONDS = 0.25  # This keeps a statement that was stuck from causing a long rest too.
_QUIET_SECONDS = 0.003  # One statement of a turn often follows another within this time.
_GIVE_WAY_SECONDS = 0.01  # A chunk waits at most this long for other statements to pause.


class BulkLane:
    def __init__(self, last_used: Callable[[], float]) -> None:
        self._last_used = last_used
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        self._busy = False
        self._rested_at = float("-inf")

    @asynccontextmanager
    async def enter(self, moved: int) -> AsyncIterator[None]:
        """Wait for this file's turn to write a chunk. `moved` is how many bytes it has written so far.

        The file that has written the least goes first, so a small file does not wait for a large one.
        """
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
        """Let the next chunk be written, but first wait for a pause in this process's other statements.

        `ended` is the time at which the previous chunk's write ended. The wait is short and bounded.
        """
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
