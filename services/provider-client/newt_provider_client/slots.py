"""Decide when each call on a route may start: within `max_concurrent`, at the host's pace, and fairly."""

import asyncio
from collections import Counter
from math import ceil

from newt_provider_client.failure import Failure
from newt_provider_client.fair_queue import FairQueue, Path
from newt_provider_client.pace import Pace
from newtapi.content import Lane
from newtcore.ports.model import ModelRequest


def _groups(request: ModelRequest) -> Path:
    """Return the call's agent, tenant and session: the nested groups that share a route's slots."""
    return request.agent, request.tenant or "", request.session


class Slots:
    """Each call takes a slot. Background calls leave a quarter free, and wait behind interactive ones."""

    def __init__(self, count: int, max_wait: float) -> None:
        """A call waits for the host's rate limit for `max_wait` seconds at most."""
        self._free = count
        self._max_wait = max_wait
        self._allowed: dict[Lane, int] = {
            "interactive": count,
            "background": max(1, count - ceil(count / 4)),
        }
        self._held: Counter[Path] = Counter()
        self._waiting: dict[Lane, FairQueue[asyncio.Future[None]]] = {
            lane: FairQueue(self._held) for lane in self._allowed
        }
        self._pace = Pace()
        self._timer: asyncio.TimerHandle | None = None  # This is set while the pace holds calls back.

    async def acquire(self, request: ModelRequest) -> None:
        """Wait for a slot. Raise `Failure` if the rate limit would keep the call waiting too long.

        The call can then go to a fallback, or its turn can give up its place in the runner and come back.
        """
        path, waiting = _groups(request), self._waiting[request.lane]
        if not waiting.size and self._may_start(request.lane):
            self._count(request.lane, path, 1)
            return
        if self._timer and (rate := self._pace.rate) and waiting.ahead_of(path[:-1]) > rate * self._max_wait:
            raise _rate_limited()
        granted = asyncio.get_running_loop().create_future()
        waiting.add(path, granted, (1, request.weight, 1))
        self._hand_out()
        try:
            while not granted.done():
                await asyncio.wait([granted], timeout=max(1, self._max_wait))
                if self._timer and not granted.done():
                    raise _rate_limited()
        except BaseException:
            if granted.done():
                self.release(request)
            else:
                waiting.remove(path, granted)
            raise

    def release(self, request: ModelRequest, rate_limited: bool = False) -> None:
        if rate_limited:
            self._pace.refuse(_groups(request), asyncio.get_running_loop().time())
        self._count(request.lane, _groups(request), -1)
        self._hand_out()

    def _hand_out(self) -> None:
        for lane, waiting in self._waiting.items():
            while waiting.size and self._may_start(lane):
                path, granted = waiting.pop()
                self._count(lane, path, 1)
                granted.set_result(None)

    def _may_start(self, lane: Lane) -> bool:
        """Return True if the lane has a free slot and the pace allows a call.

        If so, count the call as started.
        """
        if self._timer or not (self._free and self._allowed[lane]):
            return False
        loop = asyncio.get_running_loop()
        if (now := loop.time()) < self._pace.next_start:
            self._timer = loop.call_at(self._pace.next_start + 0.001, self._resume)
            return False
        self._pace.start(now)
        return True

    def _resume(self) -> None:
        self._timer = None
        self._hand_out()

    def _count(self, lane: Lane, path: Path, slots: int) -> None:
        self._free -= slots
        self._allowed[lane] -= slots
        held = self._held
        for group in (path[:1], path[:2], path):
            if count := held.get(group, 0) + slots:
                held[group] = count
            else:
                held.pop(group)


def _rate_limited() -> Failure:
    why = "more calls are waiting than the host's rate limit allows"
    return Failure("transient", why, status=429, free=True)
