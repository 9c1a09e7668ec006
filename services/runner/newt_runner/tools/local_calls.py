"""`LocalCalls` runs the built-in calls of one step, and does their I/O."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import TypeVar

from newt_runner.context.pages import Pages
from newtapi.context import Page
from newtcore.builtins.base import Files
from newtcore.errors import Invalid, Unavailable
from newtcore.ports.store import Lease, Store
from newtcore.ports.tools import Toolhost
from newtcore.recall.found import Results
from newtcore.turn.journal import Returned
from newtcore.turn.machine import Turn
from newtcore.turn.step import PlannedCall

T = TypeVar("T")

SEARCH_SECONDS = 5  # All the built-in calls of a step together may use this much CPU time.

# Searches have threads of their own, since the loop's default ones resolve host names for everybody.
_THREADS = ThreadPoolExecutor(8, "search")


class LocalCalls:
    """This is the runner's implementation of `newtcore.builtins.base.Scope`."""

    def __init__(
        self,
        turn: Turn,
        pages: Pages,
        toolhost: Toolhost,
        store: Store,
        lease: Lease,
        now: datetime,
        files: Files,
    ) -> None:
        self.turn = turn
        self.now = now
        self.files = files
        self._pages = pages
        self._toolhost = toolhost
        self._store = store
        self._lease = lease
        self._computing = asyncio.Lock()
        self._spent = 0.0

    async def run(self, call: PlannedCall) -> Returned:
        assert call.builtin is not None
        try:
            return await call.builtin.run(call.id, self)
        except (Invalid, Unavailable) as error:
            return Returned(call.id, "error", f"{call.asked.name} failed: {error}")

    async def pages(self, fresh: Collection[str] | None) -> Mapping[str, Page]:
        return await self._pages.fresh(fresh)

    async def read_skill(self, name: str, file: str | None) -> str:
        return await self._toolhost.read_skill(self.turn.prefix.servers, name, file)

    async def search_history(self, queries: Sequence[str], limit: int, around: int) -> Results:
        return await self._store.search_history(self._lease, queries, limit, around)

    async def running_children(self) -> int:
        return await self._store.running_children(self._lease)

    async def compute(self, work: Callable[[], T], in_thread: bool = False) -> T:
        def timed() -> T:
            began = time.thread_time()
            try:
                return work()
            finally:
                self._spent += time.thread_time() - began

        # However many calls a step has, it gets one thread, or one slice for each pass of the event loop.
        async with self._computing:
            if self._spent >= SEARCH_SECONDS:
                raise Invalid("this step's searches took too long. Make fewer, simpler or narrower ones")
            if in_thread:
                return await asyncio.get_running_loop().run_in_executor(_THREADS, timed)
            await asyncio.sleep(0)
            return timed()
