"""A host caches a prompt for five minutes, or at a higher price for an hour. This module chooses which."""

from datetime import datetime, timedelta

from newtcore.session.state import SessionState

SHORT_CACHE_LIFE = timedelta(minutes=5)
_LONG_CACHE_LIFE = timedelta(hours=1)


def pauses(state: SessionState, now: datetime) -> bool:
    """Return True if the session's latest pause was over five minutes, but under an hour.

    True means that prompts are cached for an hour. After a pause of five minutes or less, the earlier choice
    stays. The hour's higher price applies only to what each turn adds to history, whereas one cache miss
    means paying again for all of history.
    """
    if state.last_call is None or (gap := now - state.last_call.at) <= SHORT_CACHE_LIFE:
        return state.pauses
    return gap <= _LONG_CACHE_LIFE
