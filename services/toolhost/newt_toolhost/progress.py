"""Thin out a call's progress reports, each of which the runner stores and sends to every reader."""

import asyncio
from collections.abc import Callable

from newtcore.codec import excerpt

_CHARS = 500
_BURST = 20
_RATE = 10


class Progress:
    """This limits reports to 20 + 10 * sqrt(t) after t seconds: 265 in ten minutes, and 620 in an hour.

    A report that comes too early waits for its turn, unless a newer one replaces it.
    """

    def __init__(self, send: Callable[[str], None]) -> None:
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._began = self._loop.time()
        self._sent = 0
        self._latest = ""
        self._timer: asyncio.TimerHandle | None = None

    def report(self, message: str) -> None:
        self._latest = message
        if self._timer:
            return
        due = self._began + (max(self._sent + 1 - _BURST, 0) / _RATE) ** 2
        if due <= self._loop.time():
            self._send_latest()
        else:
            self._timer = self._loop.call_at(due, self._send_latest)

    def _send_latest(self) -> None:
        self._timer = None
        self._sent += 1
        self._send(excerpt(self._latest, _CHARS))

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
