"""`LocalCalls` runs the built-in calls of one step, and does their I/O."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from newt_runner.running_turn import RunningTurn
from newtapi.context import Page
from newtcore.builtins.base import Files
from newtcore.errors import Invalid, Unavailable
from newtcore.recall.found import Results
from newtcore.turn.journal import Returned
from newtcore.turn.step import PlannedCall

T = TypeVar("T")

SEARCH_SECONDS = 5  # All the built-in calls of a step together may use this much CPU time.

# Searches have their own threads, since they could otherwise fill the event loop's default pool, which every
# session needs for resolving host names.
_THREADS = ThreadPoolExecutor(8, "search")


class LocalCalls:
    """This is the runner's implementation of `newtcore.builtins.base.Scope`."""

    def __init__(self, running: RunningTurn) -> None:
        self.turn = running.turn
        self.now = running.clock.now()
        self.files: Files = running.files
        self._running = running
        self._computing = asyncio.Lock()
        self._spent = 0.0

    async def run(self, call: PlannedCall) -> None:
        assert call.builtin is not None
        try:
            result = await call.builtin.run(call.id, self)
        except (Invalid, Unavailable) as error:
            result = Returned(call.id, "error", f"{call.asked.name} failed: {error}")
        self._running.record_result(call, result)

    async def pages(self, fresh: Collection[str] | None) -> Mapping[str, Page]:
        return await self._running.pages.fresh(fresh)

    async def read_skill(self, name: str, file: str | None) -> str:
        return await self._running.toolhost.read_skill(self.turn.prefix.servers, name, file)

    async def search_history(self, queries: Sequence[str], limit: int, around: int) -> Results:
        return await self._running.store.search_history(self._running.claim.lease, queries, limit, around)

    async def running_children(self) -> int:
        return await self._running.store.running_children(self._running.claim.lease)

    async def compute(self, work: Callable[[], T], in_thread: bool = False) -> T:
        def timed() -> T:
            began = time.thread_time()
            try:
                return work()
            finally:
                self._spent += time.thread_time() - began

        # A step's calls compute one at a time, in one thread or with a pass of the event loop before each. So
        # a step with many calls cannot stall other sessions.
        async with self._computing:
            if self._spent >= SEARCH_SECONDS:
                raise Invalid("this step's searches took too long. Make fewer, simpler or narrower ones")
            if in_thread:
                return await asyncio.get_running_loop().run_in_executor(_THREADS, timed)
            await asyncio.sleep(0)
            return timed()
