"""Time as a turn sees it."""

import asyncio
from datetime import datetime, timedelta
from random import Random
from uuid import UUID


class Clock:
    """The database's time at the claim, carried forward. This machine's own clock may be anywhere."""

    def __init__(self, now: datetime) -> None:
        self._elapsed = asyncio.get_running_loop().time
        self._zero = now - timedelta(seconds=self._elapsed())

    def now(self) -> datetime:
        return self._zero + timedelta(seconds=self._elapsed())

    def ms_since(self, moment: datetime) -> int:
        return int((self.now() - moment).total_seconds() * 1000)


def new_turn_id(now: datetime, random: Random) -> str:
    """A version 7 UUID, so that turns sort by time."""
    milliseconds = int(now.timestamp() * 1000)
    return str(
        UUID(
            int=milliseconds << 80 | 7 << 76 | random.getrandbits(12) << 64 | 2 << 62 | random.getrandbits(62)
        )
    )
