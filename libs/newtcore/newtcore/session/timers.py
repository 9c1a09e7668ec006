"""These are the rules of named timers.

A timer is stored as its next occurrence, which is one event in the inbox that carries the timer's name. The
write that ends an occurrence also stores the following one, so a crash can neither lose nor double it.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from hashlib import sha256
from itertools import takewhile

import msgspec
from msgspec.structs import replace

from newtapi.timers import NewTimer, TimerChanges, occurrences
from newtcore.codec import Value, stamp
from newtcore.errors import Invalid
from newtcore.session.events import Arrival, Event, TimerRule

ID_PREFIX = "newt/timer/"


class TimerChange(Value, frozen=True):
    """This makes `event` the named timer's next occurrence. If `event` is None, it removes the timer."""

    name: str
    event: Event | None
    # If this is set, the change applies only if the event with this inbox id is still the timer's occurrence.
    follows: int | None = None


def first_occurrence(name: str, timer: NewTimer, now: datetime) -> Event:
    try:
        at = timer.first_at(now)
    except ValueError as error:
        raise Invalid(str(error)) from None
    rule = TimerRule(name, timer.cron, timer.timezone, timer.expires_seconds)
    return _due_at(Event("", timer.text, "signal", "queue", "background", timer.meta, timer=rule), at)


def late(arrivals: Iterable[Arrival], now: datetime) -> list[Arrival]:
    """Return the timer events that are more than their `expires_seconds` overdue."""
    return [each for each in arrivals if (grace := _grace(each.event)) and each.at + grace < now]


def after_expiry(expired: Sequence[Arrival], now: datetime) -> tuple[TimerChange, ...]:
    """Move each expired timer on to its first occurrence that has not expired, which may already be due."""
    return tuple(change for each in expired for change in _following(each, now - _grace(each.event)))


def after_turn(
    ended: Iterable[Arrival], resumed_at: datetime, asked: Iterable[TimerChanges], now: datetime
) -> tuple[TimerChange, ...]:
    """Schedule the next occurrence of each timer that fired in a turn, then apply its tools' changes.

    Occurrences up to `resumed_at`, when the turn started or last resumed, are skipped: the turn counts for
    all of them.
    """
    changes = [change for each in ended for change in _following(each, resumed_at)]
    for name, new in {name: new for result in asked for name, new in result.items()}.items():
        changes.append(TimerChange(name, first_occurrence(name, new, now) if new else None))
    return tuple(changes)


def keeping_due(
    changes: Iterable[TimerChange], upcoming: Iterable[Arrival], now: datetime
) -> list[TimerChange]:
    """Keep a repeating timer's due occurrence when a tool changes the timer's text but not its schedule.

    An extra change, which gives that occurrence the new text, goes before the tool's own. If the store
    applies it, the tool's change then finds the same definition and does nothing.
    """
    due = {
        rule.name: each for each in upcoming if (rule := each.event.timer) and rule.cron and each.at <= now
    }
    kept = []
    for change in changes:
        old, new = due.pop(change.name, None), change.event
        if old and new and change.follows is None and _schedule(old.event) == _schedule(new):
            rewritten = _due_at(new, old.at)
            if rewritten.id != old.event.id:
                kept.append(TimerChange(change.name, rewritten, old.inbox_id))
        kept.append(change)
    return kept


def count_after(upcoming: Iterable[Arrival], asked: Iterable[TimerChanges]) -> int:
    """Return how many timers the session will have once the tools' changes are made."""
    timers = {each.event.timer_name: True for each in upcoming}
    return sum((timers | {name: bool(new) for result in asked for name, new in result.items()}).values())


def daily_firings(events: Iterable[Event]) -> dict[str, int]:
    """Return how often each of the repeating timers fires on its busiest day, by name."""
    return {rule.name: _most_in_a_day(rule.cron) for each in events if (rule := each.timer) and rule.cron}


@lru_cache(1024)
def _most_in_a_day(cron: str) -> int:
    eve = datetime(2000, 1, 1, 23, 59, tzinfo=UTC)
    times = occurrences(" ".join(cron.split()[:2]) + " * * *", "UTC", eve)
    return sum(1 for _ in takewhile(lambda at: at <= eve + timedelta(days=1), times))


def _schedule(event: Event) -> tuple[str | None, str | None] | None:
    return (event.timer.cron, event.timer.timezone) if event.timer else None


def _grace(event: Event) -> timedelta:
    return timedelta(seconds=(event.timer and event.timer.expires_seconds) or 0)


def _following(arrival: Arrival, after: datetime) -> list[TimerChange]:
    rule = arrival.event.timer
    if not (rule and rule.cron and rule.timezone):
        return []
    at = next(occurrences(rule.cron, rule.timezone, max(after, arrival.at)), None)
    return [TimerChange(rule.name, _due_at(arrival.event, at) if at else None, arrival.inbox_id)]


def _due_at(event: Event, at: datetime) -> Event:
    """Return the timer's event for that time. Its id ends in a hash of the definition, to detect repeats."""
    assert event.timer is not None
    definition = event.text, event.meta, event.timer, None if event.timer.cron else at
    digest = sha256(msgspec.json.encode(definition, order="sorted")).hexdigest()[:12]
    return replace(event, id=f"{ID_PREFIX}{event.timer.name}/{stamp(at)}/{digest}", deliver_at=at)
