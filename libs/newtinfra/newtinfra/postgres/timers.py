"""The gateway and the runner both pass a timer's change to the SQL functions in this form."""

from newtcore.codec import encode
from newtcore.session.timers import TimerChange


def timer_row(change: TimerChange) -> tuple[object, ...]:
    """Return a value of the composite type `timer_change`."""
    event = change.event
    occurrence = (event.id, event.deliver_at, encode(event)) if event else (None, None, None)
    return change.name, *occurrence, change.follows
