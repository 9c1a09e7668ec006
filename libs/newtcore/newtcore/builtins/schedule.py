"""`schedule` sets a timer for the agent. The turn's commit stores the timer, so it is set only once."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from newtapi.timers import NewTimer
from newtcore.builtins.base import Builtin, Scope
from newtcore.builtins.unschedule import timer_changes
from newtcore.codec import stamp
from newtcore.errors import Invalid
from newtcore.session.events import Event
from newtcore.session.timers import daily_firings, first_occurrence
from newtcore.turn.journal import Returned

if TYPE_CHECKING:
    from newtcore.turn.machine import Turn

MAX_A_DAY = 100
MAX_OPEN = 1000
# `at` may be this far in the past, because a slow model may set "in one minute" only after it has passed.
_LATE = timedelta(minutes=5)
_FARTHEST = timedelta(days=3650)


class Schedule(Builtin, frozen=True):
    tool = "schedule"
    description = (
        "Set a timer. At that time you get its text as a signal and can act, for example to remind the "
        "person of something. Each event shows its time: the newest tells you the time, "
        "unless the turn's context gives it as <now>."
    )
    durable = True
    needs_timers = True

    text: Annotated[str, Meta(pattern=r"\S", max_length=1000, description="What you will need to know then.")]
    at: Annotated[
        str, Meta(description="An RFC 3339 time with its offset, such as 2027-03-01T09:00:00+01:00.")
    ] = ""
    cron: Annotated[
        str,
        Meta(max_length=200, description="To repeat, in place of `at`: five fields, such as 0 9 * * MON."),
    ] = ""
    timezone: Annotated[str, Meta(description="With `cron`: an IANA name, such as Europe/Lisbon.")] = ""

    async def run(self, call_id: str, scope: Scope) -> Returned:
        turn, zone = scope.turn, scope.turn.opened.choices.zone
        added, removed = timer_changes(turn)
        if len(timers_set_lately(turn, scope.now)) + len(added) >= MAX_A_DAY:
            raise Invalid(f"you may set at most {MAX_A_DAY} timers in a day")
        if len(turn.opened.timers) + len(added) - len(removed) >= MAX_OPEN:
            raise Invalid(f"you may have at most {MAX_OPEN} open timers")
        timer_id = f"timer-{turn.opened.turn[-12:]}-{len(added) + 1}"
        if not self.cron:
            at = self._time(scope.now, zone)
            timer = Event(timer_id, self.text, "signal", "queue", "background", deliver_at=at, by_agent=True)
            return Returned(call_id, "ok", f"Timer {timer_id} is set.", timer=timer)
        if self.at or not self.timezone:
            raise Invalid("give either `at`, or `cron` and `timezone`")
        new = NewTimer(self.text, cron=self.cron, timezone=self.timezone)
        timer = replace(first_occurrence(timer_id, new, scope.now), id=timer_id, by_agent=True)
        firings = turn.opened.repeats | daily_firings([*added, timer])
        if sum(count for name, count in firings.items() if name not in removed) > MAX_A_DAY:
            raise Invalid(f"your repeating timers together may fire at most {MAX_A_DAY} times in a day")
        assert timer.deliver_at is not None
        return Returned(
            call_id, "ok", f"Timer {timer_id} is set, first for {stamp(timer.deliver_at, zone)}.", timer=timer
        )

    def _time(self, now: datetime, zone: tzinfo) -> datetime:
        try:
            at: datetime = msgspec.convert(self.at.strip(), Annotated[datetime, Meta(tz=True)])
        except msgspec.ValidationError:
            raise Invalid(
                "`at` must be an RFC 3339 time with an offset, such as 2027-03-01T09:00:00Z"
            ) from None
        if not now - _LATE <= at <= now + _FARTHEST:
            raise Invalid(f"`at` must lie in the next ten years. It is now {stamp(now, zone)}")
        return at.astimezone(UTC)


def timers_set_lately(turn: "Turn", now: datetime) -> list[datetime]:
    return [at for at in turn.opened.state.timers_set if now - at < timedelta(days=1)]
