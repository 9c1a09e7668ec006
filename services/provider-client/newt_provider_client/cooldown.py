"""Remember a route's recent failures, so that calls try its fallbacks first while it cools down.

One session's failure may be its request's fault, so it counts for that session alone. A route cools down for
everyone only when several sessions fail on it and none succeeds in between.
"""

from collections.abc import Callable
from dataclasses import dataclass

from cachetools import FIFOCache

from newt_provider_client.failure import Failure
from newtcore.codec import encode
from newtcore.ports.model import ModelRequest

COOL_SECONDS = 30
_SESSIONS_TO_COOL = 2
_REMEMBERED = 4096  # Failures are remembered for this many sessions.


@dataclass(frozen=True)
class _RecentFailure:
    until: float
    refused: int | None  # This is a hash of the request that the host told us not to send again yet.
    reason: str


class Cooldown:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._recent: FIFOCache[tuple[str, str], _RecentFailure] = FIFOCache(_REMEMBERED)
        self._failed_sessions: set[tuple[str, str]] = set()
        self._until = 0.0

    def has_failed(self, request: ModelRequest) -> bool:
        """Return True if the route has failed for this session or for several, and not answered since."""
        return len(self._failed_sessions) >= _SESSIONS_TO_COOL or _session(request) in self._failed_sessions

    def cooling(self, request: ModelRequest) -> bool:
        recent = self._recent.get(_session(request))
        return self._clock() < max(self._until, recent.until if recent else 0)

    def admit(self, request: ModelRequest) -> None:
        """Raise `Failure` if the host told this very request to wait. A different one may go through."""
        recent, now = self._recent.get(_session(request)), self._clock()
        if recent and now < recent.until and recent.refused == _fingerprint(request):
            raise Failure("transient", recent.reason, status=429, free=True)
        if len(self._failed_sessions) >= _SESSIONS_TO_COOL:
            # This call tests whether the route is back. Extend the cooldown, so that other calls avoid it
            # meanwhile.
            self._until = max(self._until, now + COOL_SECONDS)

    def answered(self, request: ModelRequest) -> None:
        self._recent.pop(_session(request), None)
        self._failed_sessions.clear()
        self._until = 0

    def failed(self, request: ModelRequest, failure: Failure, max_wait: float) -> None:
        """Start a cooldown after a timeout or a long `Retry-After`. Other failures are cheap to repeat."""
        if failure.wait is not None and failure.wait > max_wait:
            seconds, refused = min(failure.wait, COOL_SECONDS), _fingerprint(request)
        elif timed_out(failure):
            seconds, refused = COOL_SECONDS, None
        else:
            return
        session, until = _session(request), self._clock() + seconds
        self._recent[session] = _RecentFailure(until, refused, str(failure))
        if len(self._failed_sessions) < _SESSIONS_TO_COOL:
            self._failed_sessions.add(session)
        if len(self._failed_sessions) >= _SESSIONS_TO_COOL:
            self._until = until


def timed_out(failure: Failure) -> bool:
    return failure.unquoted.startswith("timed out")


def _session(request: ModelRequest) -> tuple[str, str]:
    return request.agent, request.session


def _fingerprint(request: ModelRequest) -> int:
    return hash(encode(request.prompt.scratch))
