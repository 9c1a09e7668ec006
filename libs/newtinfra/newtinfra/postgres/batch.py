"""With group commit, the writes of many sessions share one round trip and one flush to disk.

No session may delay the others. So sessions take turns to fill a batch, large items go in other batches than
small ones, and a batch never waits for a session's lock: that session's items are sent again later.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Generic, TypeVar

from newtcore.errors import Unavailable
from newtinfra.tasks import Tasks

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_ITEMS = 256
_MAX_BYTES = 1 << 20  # A batch ends with the item that takes it past this size.
_LARGE_BYTES = 64 << 10
_FIRST_PAUSE_SECONDS = 0.001  # Most locks are held by another batch, which is about to commit.
_LONGEST_PAUSE_SECONDS = 0.1
_LOCK_TIMEOUT_SECONDS = 3


class Skipped(Enum):
    LOCKED = "someone else holds the session's lock, so nothing was done"


@dataclass(slots=True)
class _Entry(Generic[Item, Result]):
    item: Item
    size: int
    future: asyncio.Future[Result]
    submitted_at: float


@dataclass(slots=True)
class _Queue(Generic[Item, Result]):
    """This holds one session's items in order. It is waiting for a batch, in one, or paused by a lock."""

    session: Hashable
    waiting: deque[_Entry[Item, Result]] = field(default_factory=deque)
    sent: list[_Entry[Item, Result]] = field(default_factory=list)
    pause: float = _FIRST_PAUSE_SECONDS


class GroupCommit(Generic[Item, Result]):
    """This sends an item at once if no batch is in flight. Items that come meanwhile form the next batch.

    `send` returns one result for each item, in order. It must be safe to repeat, because an error does not
    prove that nothing was committed.
    """

    def __init__(self, send: Callable[[Sequence[Item]], Awaitable[Sequence[Result | Skipped]]]) -> None:
        self._send = send
        self._queues: dict[Hashable, _Queue[Item, Result]] = {}
        # The sessions wait in two lines: under True if their next item is large, and otherwise under False.
        self._lanes: dict[bool, deque[_Queue[Item, Result]]] = {}
        self._tasks = Tasks()

    def submit(self, item: Item, session: Hashable, size: int) -> asyncio.Future[Result]:
        """Add an item of about `size` bytes. It is tried once even if the caller stops waiting for it."""
        loop = asyncio.get_running_loop()
        entry: _Entry[Item, Result] = _Entry(item, size, loop.create_future(), loop.time())
        if queue := self._queues.get(session):
            queue.waiting.append(entry)
        else:
            queue = self._queues[session] = _Queue(session, deque([entry]))
            self._line_up(queue)
        return entry.future

    def _line_up(self, queue: _Queue[Item, Result]) -> None:
        if not queue.waiting:
            del self._queues[queue.session]
            return
        large = queue.waiting[0].size > _LARGE_BYTES
        if large not in self._lanes:
            self._lanes[large] = deque()
            self._tasks.spawn(self._drain(large))
        self._lanes[large].append(queue)

    async def _drain(self, large: bool) -> None:
        try:
            while self._lanes[large]:
                await self._commit(self._next_batch(large))
        finally:
            del self._lanes[large]

    def _next_batch(self, large: bool) -> list[_Queue[Item, Result]]:
        lane, batch, items, size = self._lanes[large], [], 0, 0
        share = max(_MAX_ITEMS // len(lane), 1)
        while lane and items < _MAX_ITEMS and size < _MAX_BYTES:
            batch.append(queue := lane.popleft())
            waiting = queue.waiting
            while waiting and len(queue.sent) < share and size < _MAX_BYTES:
                if (waiting[0].size > _LARGE_BYTES) != large:
                    break
                size += waiting[0].size
                queue.sent.append(waiting.popleft())
            items += len(queue.sent)
        return batch

    async def _commit(self, batch: list[_Queue[Item, Result]]) -> None:
        entries = [entry for queue in batch for entry in queue.sent]
        try:
            await self._settle(entries)
        except Exception:
            # One bad item must not fail the others or delay the next batch, so each is sent again alone, in
            # the background.
            for queue in batch:
                self._tasks.spawn(self._commit_singly(queue))
        else:
            for queue in batch:
                self._go_on(queue)

    async def _commit_singly(self, queue: _Queue[Item, Result]) -> None:
        await asyncio.gather(*(self._settle([entry]) for entry in queue.sent))
        self._go_on(queue)

    async def _settle(self, entries: list[_Entry[Item, Result]]) -> None:
        """Send the items, and give each its result unless it was skipped.

        If sending fails, a single item gets the error as its result. With several items, the error is raised.
        """
        try:
            results = await self._send([entry.item for entry in entries])
        except Exception as error:
            if len(entries) > 1:
                raise
            if not entries[0].future.done():
                entries[0].future.set_exception(error)
            return
        for entry, result in zip(entries, results, strict=True):
            if not (isinstance(result, Skipped) or entry.future.done()):
                entry.future.set_result(result)

    def _go_on(self, queue: _Queue[Item, Result]) -> None:
        skipped = [entry for entry in queue.sent if not entry.future.done()]
        queue.sent = []
        if skipped:
            queue.waiting.extendleft(reversed(skipped))
            self._put_off(queue)
        else:
            queue.pause = _FIRST_PAUSE_SECONDS
            self._line_up(queue)

    def _put_off(self, queue: _Queue[Item, Result]) -> None:
        loop = asyncio.get_running_loop()
        # Items time out only once the pause has grown to its longest. So an item that was queued for a long
        # time does not fail at the first lock that it meets.
        while queue.pause == _LONGEST_PAUSE_SECONDS and queue.waiting:
            if loop.time() - queue.waiting[0].submitted_at < _LOCK_TIMEOUT_SECONDS:
                break
            if not (future := queue.waiting.popleft().future).done():
                future.set_exception(Unavailable("Postgres: another transaction keeps the session locked"))
        loop.call_later(queue.pause, self._line_up, queue)
        queue.pause = min(queue.pause * 2, _LONGEST_PAUSE_SECONDS)
