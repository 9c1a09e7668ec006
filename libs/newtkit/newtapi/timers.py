"""These types set and list named timers, and `occurrences` works out when a repeating one is due."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Meta

from newtapi.base import Value, encode
from newtapi.requests import MAX_NAME_BYTES, PageSize, Words

MAX_IN_A_RESULT = 100
MAX_RESULT_BYTES = 1 << 20
YEARS = range(1970, 9000)  # Python, Postgres and protobuf can all hold any time in these years.


class NewTimer(Value, frozen=True, forbid_unknown_fields=True):
    """A timer delivers a signal once, `at` a time, or whenever `cron` matches the time in `timezone`."""

    text: Words
    at: Annotated[datetime, Meta(tz=True)] | None = None
    cron: Annotated[str, Meta(max_length=200)] | None = None
    timezone: Annotated[str, Meta(max_length=200)] | None = None
    meta: Any = None
    expires_seconds: Annotated[int, Meta(ge=1, le=10**9)] | None = None

    def first_at(self, now: datetime) -> datetime:
        """Return when the timer is first due. Raises `ValueError` if it cannot be set."""
        if not self.text.strip():
            raise ValueError("`text` must not be blank")
        if self.at and self.cron is None and self.timezone is None:
            if self.at.year not in YEARS:
                raise ValueError(f"`at` must be in the years {YEARS[0]} to {YEARS[-1]}")
            return self.at.astimezone(UTC)
        if self.at or self.cron is None or self.timezone is None:
            raise ValueError("a timer takes either `at`, or `cron` and `timezone`")
        if self.timezone not in _zones():
            raise ValueError("`timezone` must be an IANA name, such as Europe/Lisbon or UTC")
        if (first := next(occurrences(self.cron, self.timezone, now), None)) is None:
            raise ValueError("`cron` matches no day")
        return first


class TimerRequest(NewTimer, frozen=True):
    """This request sets a timer through the API, and creates the session if need be."""

    rehearsal: bool = False


TimerChanges = dict[str, NewTimer | None]  # The keys are timers' names, and None removes a timer.


class Timer(Value, frozen=True):
    name: str
    text: str
    next_at: datetime | None  # This is None when a request is repeated after its one-time timer has fired.
    cron: str | None
    timezone: str | None
    meta: Any
    expires_seconds: int | None
    by_agent: bool


class TimerList(Value, frozen=True):
    timers: list[Timer]
    next: str | None


class TimersQuery(Value, frozen=True):
    cursor: Annotated[str, Meta(pattern=r"^(-?[0-9]{1,18}_[0-9]{1,18})?$")] = ""
    limit: PageSize = 100


def check_changes(changes: TimerChanges) -> None:
    """Raise `ValueError` unless a tool's result may make all of these changes."""
    if len(changes) > MAX_IN_A_RESULT or len(encode(changes)) > MAX_RESULT_BYTES:
        raise ValueError(f"a result may change at most {MAX_IN_A_RESULT} timers, in {MAX_RESULT_BYTES} bytes")
    for name, timer in changes.items():
        if "\0" in name or not 1 <= len(name.encode()) <= MAX_NAME_BYTES:
            raise ValueError(f"a timer's name must be 1 to {MAX_NAME_BYTES} bytes long, without NUL")
        if timer:
            timer.first_at(datetime.now(UTC))


def occurrences(cron: str, timezone: str, after: datetime) -> Iterator[datetime]:
    """Yield the times after `after` that `cron` matches, in UTC. Raise `ValueError` for a bad expression."""
    from cronsim import CronSim, CronSimError

    # cronsim also takes a field for seconds, but then ignores the rules for daylight saving.
    if len(cron.split()) != 5:
        raise ValueError("`cron` must have five fields: minute, hour, day, month and weekday")
    try:
        times = CronSim(cron, after.astimezone(ZoneInfo(timezone)))
    except CronSimError as error:
        raise ValueError(f"`cron` is not valid: {str(error).lower()}") from None
    for local in times:
        # If it starts in an hour that is repeated as clocks go back, cronsim can give times that have passed.
        if (at := local.astimezone(UTC)) > after:
            yield at


@cache
def _zones() -> set[str]:
    return available_timezones() - {"localtime"}  # "localtime" differs from host to host.
