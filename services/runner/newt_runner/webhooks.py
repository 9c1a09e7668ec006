"""Webhooks tell an application how each turn ended, at least once and in order within a session.

The store offers only a session's oldest undelivered webhook, and hides it from other runners while one tries
to send it. So a runner's death causes a delay and perhaps a repeat, but never changes the order.

One session cannot delay another. Each agent has slots of its own for each `Lane`, and a slow request gives up
its slot while it goes on waiting for its answer.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Protocol

from newtcore.codec import Value
from newtcore.errors import Unavailable

log = logging.getLogger(__name__)

AT_ONCE = 16  # Each lane of each agent has this many slots.
_SLOT_SECONDS = 0.25
ANSWER_SECONDS = 10
_HOLD_SECONDS = ANSWER_SECONDS + 2
_FIRST_WAIT_SECONDS = 2
_LONGEST_WAIT_SECONDS = 300
_SWEEP_SECONDS = 1
_GRACE_SECONDS = 5


class Lane(IntEnum):
    NEW = 0
    BACKLOG = 1  # The webhook waited behind another of its session, and more wait behind it.
    RETRY = 2


AgentLane = tuple[str, int]

# These limits also count the slow requests, which have given up their slots.
_MOST_OPEN: Mapping[int, int] = {Lane.NEW: 256, Lane.BACKLOG: 64, Lane.RETRY: 64}


class Delivery(Value, frozen=True):
    agent: str
    session_id: int
    number: int  # This is the turn's number within its session.
    attempt: int  # The first attempt is 1.
    body: bytes
    lane: int = Lane.NEW


class WebhookQueue(Protocol):
    """This stores undelivered webhooks. A method that raises `Unavailable` may still have had its effect."""

    async def take(self, room: Mapping[AgentLane, int], hold_seconds: float) -> Sequence[Delivery]:
        """Take due webhooks, up to each lane's `room`. They are due again after `hold_seconds`."""

    async def delivered(self, delivery: Delivery) -> bool:
        """Drop the webhook, and return True if that made the session's next one due."""

    async def failed(self, delivery: Delivery, error: str, wait_seconds: float) -> None:
        """Record the failure, unless a later attempt has begun."""


class Endpoints(Protocol):
    async def post(self, agent: str, body: bytes) -> None:
        """Post the body to the agent's webhook. Raises `Unavailable` unless the application accepted it."""


class Webhooks:
    def __init__(self, agents: Iterable[str], queue: WebhookQueue, endpoints: Endpoints) -> None:
        self._lanes = [(agent, lane) for agent in agents for lane in Lane]
        self._in_slots: Counter[AgentLane] = Counter()
        self._open: Counter[AgentLane] = Counter()
        self._queue = queue
        self._endpoints = endpoints
        self._in_flight: dict[asyncio.Task[None], None] = {}  # A dict keeps the order, which a set does not.
        # These lanes may have more webhooks due than they had room for.
        self._full_lanes: set[AgentLane] = set()
        self._wake = asyncio.Event()
        self._stopping = False

    def wake(self) -> None:
        """Look for due webhooks now."""
        self._wake.set()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    async def run(self) -> None:
        """Deliver webhooks until `stop` is called."""
        try:
            while not self._stopping:
                self._wake.clear()
                with suppress(Unavailable):
                    await self._start_due()
                # A check each second finds the webhooks that nobody announces, such as those of a dead
                # runner.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_SWEEP_SECONDS):
                        await self._wake.wait()
            if self._in_flight:
                await asyncio.wait(self._in_flight, timeout=_GRACE_SECONDS)
        finally:
            for task in self._in_flight:
                task.cancel()
            await asyncio.gather(*self._in_flight, return_exceptions=True)

    async def _start_due(self) -> None:
        asked: dict[AgentLane, int] = {
            lane: room
            for lane in self._lanes
            if (room := min(AT_ONCE - self._in_slots[lane], _MOST_OPEN[lane[1]] - self._open[lane]))
        }
        if not asked:
            return
        # The deadline counts from before we take the webhooks. So if this runner is paused until another has
        # taken them, the deadline has passed and it does not send them.
        deadline = asyncio.get_running_loop().time() + ANSWER_SECONDS
        deliveries = await self._queue.take(asked, _HOLD_SECONDS)
        self._full_lanes -= asked.keys()
        for delivery in deliveries:
            lane = delivery.agent, delivery.lane
            self._in_slots[lane] += 1
            self._open[lane] += 1
            asked[lane] -= 1
            task = asyncio.create_task(self._deliver(delivery, deadline))
            self._in_flight[task] = None
            task.add_done_callback(self._in_flight.pop)
        self._full_lanes.update(lane for lane, spare in asked.items() if not spare)

    async def _deliver(self, delivery: Delivery, deadline: float) -> None:
        lane, in_slot = (delivery.agent, delivery.lane), True

        def make_room() -> None:
            nonlocal in_slot
            self._in_slots[lane] -= in_slot
            in_slot = False
            if lane in self._full_lanes:
                self.wake()

        slow = asyncio.get_running_loop().call_later(_SLOT_SECONDS, make_room)
        try:
            with suppress(Unavailable):  # The webhook is then due again after `_HOLD_SECONDS`.
                if error := await self._post(delivery, deadline):
                    await self._put_back(delivery, error)
                elif await self._queue.delivered(delivery):
                    self.wake()
        finally:
            slow.cancel()
            self._open[lane] -= 1
            make_room()

    async def _post(self, delivery: Delivery, deadline: float) -> str | None:
        """Post the webhook, and return what went wrong, if anything did."""
        try:
            async with asyncio.timeout_at(deadline):
                await self._endpoints.post(delivery.agent, delivery.body)
        except TimeoutError:
            return f"no answer within {ANSWER_SECONDS} s"
        except Unavailable as error:
            return str(error)
        return None

    async def _put_back(self, delivery: Delivery, error: str) -> None:
        seconds = min(_FIRST_WAIT_SECONDS * 2 ** min(delivery.attempt - 1, 10), _LONGEST_WAIT_SECONDS)
        log.warning("a webhook of %s failed, and is tried again in %d s: %s", delivery.agent, seconds, error)
        await self._queue.failed(delivery, error, seconds)
        asyncio.get_running_loop().call_later(seconds, self.wake)
