"""Enforce `[limits.session_token]`, which caps how much browsers may do in one session.

The counts belong to the session and not to a token, so a new token does not reset them. Each gateway
counts for itself, in memory, and a refused request costs no write.
"""

import math
from collections import Counter
from collections.abc import AsyncGenerator, Hashable
from contextlib import aclosing
from time import monotonic
from typing import TypeVar

from cachetools import TTLCache

from newt_gateway.errors import TooLarge, TooMany
from newtinfra.settings.tables import SessionTokenLimits

T = TypeVar("T")

_MINUTE = 60
_COUNTS = 100_000  # Beyond this many counts, the least recently used one is forgotten.
_FEED_RETRY_SECONDS = 5


class Allowances:
    def __init__(self, limits: SessionTokenLimits) -> None:
        self._limits = limits
        # For each session and limit, this holds the time at which its token bucket will be full again. That
        # is at most a minute away, so an entry can expire after a minute.
        self._paid_off_at: TTLCache[tuple[int, str], float] = TTLCache(_COUNTS, _MINUTE)
        self._open = Counter[Hashable]()

    def count_request(self, session_id: int) -> None:
        self._spend(session_id, requests_per_minute=1)

    def count_message(self, session_id: int, size: int) -> None:
        """Count a message or an answer of `size` bytes. Either one starts a turn."""
        largest = min(self._limits.message_bytes, self._limits.bytes_per_minute)
        if size > largest:  # Waiting would not help, so this is not a 429.
            raise TooLarge(f"the message is larger than {largest} bytes (limits.session_token.message_bytes)")
        self._spend(session_id, messages_per_minute=1, bytes_per_minute=size)

    def count_file(self, session_id: int, size: int) -> None:
        if size > (largest := self._limits.file_bytes_per_minute):
            raise TooLarge(
                f"the file is larger than {largest} bytes (limits.session_token.file_bytes_per_minute)"
            )
        self._spend(session_id, file_bytes_per_minute=size)

    def check_room(self, group: Hashable) -> None:
        if self._open[group] >= self._limits.open_feeds:
            reason = f"the session has {self._open[group]} feeds open (limits.session_token.open_feeds)"
            raise TooMany(reason, _FEED_RETRY_SECONDS)

    async def counted(self, group: Hashable, stream: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        """Count the stream as open until it ends.

        The count starts at the first read, because a generator that is never read never runs its `finally`.
        """
        async with aclosing(stream):
            self.check_room(group)
            self._open[group] += 1
            try:
                async for batch in stream:
                    yield batch
            finally:
                self._open[group] -= 1
                if not self._open[group]:
                    del self._open[group]

    def _spend(self, session_id: int, **amounts: int) -> None:
        """Charge all of the amounts, or raise `TooMany` and charge none.

        Each limit is a token bucket that holds a minute's worth and refills steadily.
        """
        now, spent, waits = monotonic(), {}, {}
        for name, amount in amounts.items():
            owed = max(self._paid_off_at.get((session_id, name), now) - now, 0)
            owed += _MINUTE * amount / getattr(self._limits, name)
            spent[session_id, name], waits[name] = now + owed, round(owed - _MINUTE, 6)
        name = max(waits, key=waits.__getitem__)
        if waits[name] > 0:
            reason = f"the session's tokens are over their limit (limits.session_token.{name})"
            raise TooMany(reason, math.ceil(waits[name]))
        self._paid_off_at.update(spent)
