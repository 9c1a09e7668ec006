"""An event loop's clock that a busy machine cannot hurry, for tests whose every party runs in that loop."""

import asyncio
import math
from contextlib import contextmanager
from unittest import mock

_STEP = 0.01


class IdleClock:
    """Counts only the time that the loop waits with nothing to do, so work and stalls use up no limit."""

    def __init__(self, now, select):
        self.left = math.inf  # it stops after this many more seconds: set it while another process works
        self._now, self._select = now, select

    def time(self):
        return self._now

    def select(self, timeout):
        step = _STEP if timeout is None else min(timeout, _STEP)
        if not (events := self._select(step)):
            step = min(step, self.left)
            self._now += step
            self.left -= step
        return events


@contextmanager
def idle_clock():
    """It only falls behind, so to other timers the return to the real clock is like a stall."""
    loop = asyncio.get_running_loop()
    clock = IdleClock(loop.time(), loop._selector.select)
    with (
        mock.patch.object(loop, "time", clock.time),
        mock.patch.object(loop._selector, "select", clock.select),
    ):
        yield clock
