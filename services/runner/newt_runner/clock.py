"""A turn takes its times and its id from here."""

import asyncio
from datetime import datetime, timedelta
from random import Random
from uuid import UUID


class Clock:
    """This clock adds elapsed time to the database's time at the claim, since the machine's may be wrong."""

    def __init__(self, now: datetime) -> None:
        self._read = asyncio.get_running_loop().time
        self._last_reading, self._now = self._read(), now
        self._zero = now - timedelta(seconds=self._last_reading)

    def now(self) -> datetime:
        # The result is cached, since the loop's clock moves in milliseconds and a turn asks many times in
        # each.
        if (reading := self._read()) != self._last_reading:
            self._last_reading, self._now = reading, self._zero + timedelta(seconds=reading)
        return self._now

    def ms_since(self, moment: datetime) -> int:
        return int((self.now() - moment).total_seconds() * 1000)


def new_turn_id(now: datetime, random: Random) -> str:
    """Return a version 7 UUID, so that turns sort by time."""
    milliseconds = int(now.timestamp() * 1000)
    return str(
        UUID(
            int=milliseconds << 80 | 7 << 76 | random.getrandbits(12) << 64 | 2 << 62 | random.getrandbits(62)
        )
    )
