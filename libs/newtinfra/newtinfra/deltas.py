"""A model's text comes token by token. `MergedText` joins it into a few pieces a second."""

import asyncio

from newtapi.records import Attempt
from newtcore.ports.model import ModelListener

# Passing on a piece costs about the same CPU however long it is. A timer that fires late shows that the
# process is short of CPU, so we then send fewer pieces, which leaves more CPU for the turns.
_PAUSE_PER_LATENESS = 50
_LONGEST_PAUSE_SECONDS = 1


class MergedText:
    """This `ModelListener` passes the first text on at once, and the rest at most once an interval.

    The interval stretches while the event loop is behind.

    Call `flush` before using the reply, and `close` however the call ends.
    """

    def __init__(self, listener: ModelListener, interval: float = 0.05) -> None:
        self._listener = listener
        self._interval = self._pause = interval
        self._held: list[str] = []
        self._timer: asyncio.TimerHandle | None = None

    def started(self) -> None:
        self._listener.started()

    def text(self, delta: str) -> None:
        if delta:
            self._held.append(delta)
            if self._timer is None:
                self._tick()

    def reset(self) -> None:
        self.close()
        self._listener.reset()

    def attempt(self, attempt: Attempt) -> None:
        self._listener.attempt(attempt)

    def flush(self) -> None:
        """Pass on the buffered text now."""
        if self._held:
            text = "".join(self._held)
            self._held.clear()
            self._listener.text(text)

    def close(self) -> None:
        """Drop the buffered text, and stop the timer."""
        self._held.clear()
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _tick(self, due: float | None = None) -> None:
        loop = asyncio.get_running_loop()
        now = loop.time()
        if due is not None:
            self._pause = max(self._interval, min((now - due) * _PAUSE_PER_LATENESS, _LONGEST_PAUSE_SECONDS))
        self._timer = loop.call_later(self._pause, self._tick, now + self._pause) if self._held else None
        self.flush()
