"""A host caches a prompt for five minutes, or at a higher price for an hour. This module chooses which."""

from datetime import datetime, timedelta

from newtcore.session.state import SessionState

SHORT_CACHE_LIFE = timedelta(minutes=5)
_LONG_CACHE_LIFE = timedelta(hours=1)


def pauses(state: SessionState, now: datetime) -> bool:
    """Return True if the session's latest pause was over five minutes, but under an hour.

    A shorter pause keeps the earlier choice. The hour costs extra only for what each turn adds to history,
    while one cache miss costs all of history.
    """
    if state.last_call is None or (gap := now - state.last_call.at) <= SHORT_CACHE_LIFE:
        return state.pauses
    return gap <= _LONG_CACHE_LIFE
