"""`Inbox` watches for what can interrupt a running turn: new events, a cancel, and this runner's shutdown."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from enum import IntEnum

from newtcore.errors import Unavailable
from newtcore.ports.store import Claim, Store, WriteResult
from newtcore.session.events import Arrival
from newtcore.storage import Unreadable

_RETRY_SECONDS = 0.2


class Leaving(IntEnum):
    """This says whether the runner wants to give the turn to another runner, and how soon."""

    NO = 0
    GENTLY = 1  # A call that cannot be repeated may finish first.
    NOW = 2


class Inbox:
    def __init__(self, store: Store, claim: Claim) -> None:
        self.steers: list[Arrival] = []
        self.interactive = False
        self.cancel = claim.cancel
        self.leaving = Leaving.NO
        # If a steer cannot be read, this says why, and another runner gets the turn.
        self.unreadable: str | None = None
        self.last_event = claim.last_event
        self._store = store
        self._lease = claim.lease
        # These inbox ids are in the turn. None means that it takes no steers.
        self._known: list[int] | None = None
        self._has_refreshed = False
        self._stale = asyncio.Event()
        self._fresh = asyncio.Event()
        self._fresh.set()
        self._changed: Callable[[], None] | None = None

    def follow(self, in_turn: list[Arrival]) -> None:
        """From now on, collect the steers that are not among the turn's own events."""
        self._known = [arrival.inbox_id for arrival in in_turn]
        if self._has_refreshed:
            self.refresh()  # Earlier reads, even one still under way, did not ask for steers.

    def take_steers(self) -> tuple[Arrival, ...]:
        steers, self.steers = tuple(self.steers), []
        self.refresh()  # More may have come while these waited.
        return steers

    def refresh(self) -> None:
        """Have `run` read the session's inbox from the store again."""
        self._has_refreshed = True
        self._fresh.clear()
        self._stale.set()

    def check_for_changes(self, result: WriteResult) -> None:
        """Read the inbox again if a write's result shows a change, in case its notification was lost."""
        if result.last_event > self.last_event or result.cancel > self.cancel:
            self.refresh()

    def leave(self, how: Leaving) -> None:
        self.leaving = how
        if self._changed:
            self._changed()

    async def up_to_date(self) -> None:
        await self._fresh.wait()

    async def run(self) -> None:
        while True:
            await self._stale.wait()
            self._stale.clear()
            known = self._known
            try:
                # Only one batch of steers is read at a time, so that a flood of them waits in the store.
                waiting = await self._store.waiting(
                    self._lease, known or (), known is not None and not self.steers
                )
            except Unreadable as error:
                self.unreadable = str(error)
                self._known = None  # Later reads then take no steers, but still see a cancel.
                self._stale.set()
                self.leave(max(self.leaving, Leaving.GENTLY))
                continue
            except Unavailable:
                self._stale.set()
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if known is not None:
                known += [arrival.inbox_id for arrival in waiting.steers]
            self.steers += waiting.steers
            self.interactive = waiting.interactive
            self.cancel = waiting.latest.cancel
            self.last_event = waiting.latest.last_event
            if not self._stale.is_set():
                self._fresh.set()
            if self._changed:
                self._changed()

    @asynccontextmanager
    async def interrupt_if(self, stop: Callable[[], object]) -> AsyncIterator[None]:
        """Interrupt the block, without an error, as soon as a change in the inbox makes `stop` true."""
        scope = asyncio.timeout(None)

        def check() -> None:
            if not scope.expired() and stop():
                scope.reschedule(0)

        try:
            async with scope:
                self._changed = check
                check()
                yield
        except TimeoutError:
            if not scope.expired():
                raise
        finally:
            self._changed = None
