"""Learn from a host's 429s how many calls a second its route may start.

Each second, the rate is set a little above the number of calls that the host accepted in the second before.
So it settles just above the host's limit, and a host that refuses a few calls at random slows nobody down.
"""

from cachetools import TTLCache

from newt_provider_client.fair_queue import Path

_HEADROOM = 0.15
_SLOWEST = 0.4  # This is in calls a second.
_STEEPEST_FALL = 3
_SESSIONS_TO_LIMIT = 5
_FLOOD = 30  # This many refusals set a limit at once, without waiting for the second to end.
# The limit is lifted after this long without a 429. Most hosts count their limits by the minute.
_FORGET_SECONDS = 120
_CATCH_UP_SECONDS = 0.1  # A busy event loop fires timers late, and that must not lower the rate.


class Pace:
    def __init__(self) -> None:
        self.rate: float | None = None  # The rate is None while the host sets no limit.
        self.next_start = 0.0
        self._growth = _HEADROOM
        self._last_refusal = 0.0
        self._refused_sessions: TTLCache[Path, None] = TTLCache(
            _SESSIONS_TO_LIMIT, _FORGET_SECONDS, lambda: self._last_refusal
        )
        self._first_start = self._last_start = 0.0
        self._started = self._refused = 0

    def start(self, now: float) -> None:
        # Refusals come back at once, so thousands of calls could be refused if we waited for the second to
        # end.
        flooding = self.rate is None and self._refused >= max(_FLOOD, self._started / 2)
        if self._started and (flooding or now - self._first_start >= 1):
            self._adjust(now)
            self._started = self._refused = 0
        if not self._started:
            self._first_start = now
        self._started += 1
        self._last_start = now
        self.next_start = max(self.next_start, now - _CATCH_UP_SECONDS) + 1 / self.rate if self.rate else 0

    def refuse(self, session: Path, now: float) -> None:
        """Count a 429.

        A limit is set only once several sessions have had one, since a single session's 429 may be caused by
        its own request.
        """
        self._last_refusal = now
        self._refused_sessions[session] = None
        if self.rate or len(self._refused_sessions) >= _SESSIONS_TO_LIMIT:
            self._refused += 1

    def _adjust(self, now: float) -> None:
        if now - self._last_refusal > _FORGET_SECONDS:
            self.rate = None
        elif self._refused:
            seconds = max(1, self._last_start - self._first_start + (1 / self.rate if self.rate else 0))
            accepted = (self._started - self._refused) * (1 + _HEADROOM)
            self.rate = max(accepted / seconds, self._started / seconds / _STEEPEST_FALL, _SLOWEST)
            self._growth = _HEADROOM
        elif self.rate:
            self.rate *= 1 + self._growth
            # Speed up the growth, but less after a second with few calls, which says little about the host's
            # limit.
            self._growth = min(1, self._growth * (1 + min(1, self._started / 5)))
