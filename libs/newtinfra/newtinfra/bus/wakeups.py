"""A gateway wakes only one runner for a new event, so that more runners do not make a turn cost more.

The bus picks the runner without knowing whether it is full, cut off, frozen or dead. So a runner confirms a
wake-up if it has made its claim and still has room. A wake-up that nobody confirms goes to all runners.

Events that come one by one go to the same runner for a while, because its streams to other services are still
open and its caches are warm. Events that come faster than they are confirmed spread over all runners.

All of this only saves time. Each runner's sweep finds what is due even if the bus carries nothing.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count

from newtcore.ports.live import Bus

_ONE = "newt.wake.one"
_RUNNER = "newt.wake.runner.{}"
_ALL = "newt.wake.all"
_CONFIRMED = "newt.woken.{}"
_CONFIRM_SECONDS = 0.1
_IN_A_ROW = 16  # One runner gets this many wake-ups, before the bus picks again.

_Received = dict[int, list[int]]  # This maps each waker's id to the numbers of its wake-ups.


class Waker:
    """A gateway sends wake-ups through this. A wake-up's text is "WAKER_ID RUNNING_NUMBER"."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._id = secrets.randbits(64)
        self._numbers = count(1)
        self._unconfirmed: dict[int, float] = {}  # This maps numbers to their send times, oldest first.
        self._sent = asyncio.Event()
        self._favourite: int | None = None  # The runner with this id gets the next wake-ups.
        self._in_a_row = 0

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        unsubscribe = await self._bus.subscribe(_CONFIRMED.format(self._id), self._confirmed)
        watch = asyncio.create_task(self._wake_all_when_overdue())
        try:
            yield
        finally:
            watch.cancel()
            await unsubscribe()

    async def wake_one(self) -> None:
        self._in_a_row += 1
        if self._in_a_row >= _IN_A_ROW:
            self._favourite = None
        subject = _ONE if self._unconfirmed or self._favourite is None else _RUNNER.format(self._favourite)
        number = next(self._numbers)
        self._unconfirmed[number] = asyncio.get_running_loop().time()
        self._sent.set()
        await self._bus.publish(subject, b"%d %d" % (self._id, number))

    def _confirmed(self, confirmation: bytes) -> None:
        runner, *numbers = map(int, confirmation.split())
        for number in numbers:
            self._unconfirmed.pop(number, None)
        if self._favourite is None:
            self._favourite, self._in_a_row = runner, 0

    async def _wake_all_when_overdue(self) -> None:
        while await self._sent.wait():
            self._sent.clear()
            while oldest := next(iter(self._unconfirmed), None):
                due_at = self._unconfirmed[oldest] + _CONFIRM_SECONDS
                await asyncio.sleep(due_at - asyncio.get_running_loop().time())
                if oldest in self._unconfirmed:
                    # One broadcast covers the later wake-ups too, so busy runners are not all woken often.
                    self._unconfirmed.clear()
                    self._favourite = None
                    await wake_all(self._bus)


async def wake_all(bus: Bus) -> None:
    await bus.publish(_ALL, b"")


class Wakeups:
    """A runner receives wake-ups through this, and confirms them with its id and their numbers."""

    def __init__(self, bus: Bus, on_wakeup: Callable[[], None]) -> None:
        self._bus = bus
        self._id = secrets.randbits(64)
        self._on_wakeup = on_wakeup
        self._received: _Received = {}

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(await self._bus.subscribe(_ALL, lambda _: self._on_wakeup()))
            stack.push_async_callback(await self._bus.subscribe(_RUNNER.format(self._id), self._receive))
            stack.push_async_callback(await self._bus.subscribe(_ONE, self._receive, shared=True))
            yield

    def _receive(self, wakeup: bytes) -> None:
        waker, number = map(int, wakeup.split())
        self._received.setdefault(waker, []).append(number)
        self._on_wakeup()

    def take(self) -> _Received:
        """Return and forget the wake-ups so far. A claim that starts afterwards sees their sessions."""
        received, self._received = self._received, {}
        return received

    async def confirm(self, received: _Received) -> None:
        for waker, numbers in received.items():
            await self._bus.publish(
                _CONFIRMED.format(waker), " ".join(map(str, (self._id, *numbers))).encode()
            )
