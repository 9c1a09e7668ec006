"""A model's text in a few pieces a second, where it came token by token."""

import asyncio

from newtcore.model import ModelListener


class MergedText:
    """A `ModelListener` that passes the first text on at once, and the rest at most once an interval.

    Call `flush` before using the reply, and `close` however the call ends.
    """

    def __init__(self, listener: ModelListener, interval: float = 0.05) -> None:
        self._listener = listener
        self._interval = interval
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

    def flush(self) -> None:
        """Pass on what is held, now."""
        if self._held:
            text = "".join(self._held)
            self._held.clear()
            self._listener.text(text)

    def close(self) -> None:
        """Drop what is held, and stop the timer."""
        self._held.clear()
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _tick(self) -> None:
        self._timer = (
            asyncio.get_running_loop().call_later(self._interval, self._tick) if self._held else None
        )
        self.flush()
