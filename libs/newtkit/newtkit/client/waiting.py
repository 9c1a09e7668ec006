"""Wait for the turn that takes one event to end.

The feed shows how turns end, but has no frame for an event that is retried, withdrawn or moved to history. So
after a failure, or a long silence, we check whether the event is still in the inbox.
"""

import asyncio
from contextlib import aclosing
from typing import TYPE_CHECKING

from newtkit.client.errors import ApiError, EventGone, TurnFailed, Unreachable
from newtkit.client.frame import Frame

if TYPE_CHECKING:
    from newtkit.client.session import Session

_FIRST_CHECK_SECONDS, _LONGEST_CHECK_SECONDS = 1.0, 15.0


class Wait:
    def __init__(self, session: "Session", event_id: str, after: int | None, outages: bool) -> None:
        self._session, self._event_id, self._after, self._outages = session, event_id, after, outages
        self._received = after is not None
        self._read = after or 0
        self._failure: Frame | None = None
        # This is set once the event has left the inbox. No frame with a higher number can be about the event.
        self._last: int | None = None

    async def outcome(self) -> Frame:
        async with aclosing(self._session.live(self._after)) as frames:
            while self._last is None or self._read < self._last:
                frame = await self._next_frame(asyncio.ensure_future(anext(frames)))
                if frame is None:
                    break
                self._read = frame.seq or self._read
                if frame.type == "turn_completed" and self._event_id in frame.event_ids:
                    return frame
                await self._note(frame)
        raise TurnFailed(self._failure) if self._failure else EventGone(self._event_id)

    async def _next_frame(self, coming: asyncio.Future[Frame]) -> Frame | None:
        """Wait for the next frame, and check the inbox during silences. Return None if none can matter."""
        pause = _FIRST_CHECK_SECONDS
        try:
            while not (await asyncio.wait([coming], timeout=pause))[0]:
                await self._check_inbox()
                if self._last is not None and self._read >= self._last:
                    return None
                pause = min(pause * 2, _LONGEST_CHECK_SECONDS)
            return coming.result()
        finally:
            if coming.cancel():
                # The feed's generator cannot be closed while it is still running.
                await asyncio.wait([coming])

    async def _note(self, frame: Frame) -> None:
        if frame.event_id == self._event_id:
            self._received, self._failure = True, None
        # An outage's frame names the events of the turn that waits, which may be older ones.
        if (
            self._received
            and not self._outages
            and frame.code in ("unavailable", "budget")
            and not frame.compaction
        ):
            await self._check_inbox()
            if self._last is None:
                raise TurnFailed(frame)
        if frame.type == "turn_failed" and not frame.will_retry and self._event_id in frame.event_ids:
            self._failure = frame
            await self._check_inbox()

    async def _check_inbox(self) -> None:
        try:
            if self._last is None and not await self._is_open():
                self._last = (await self._session.status()).live_seq
        except Unreachable:
            pass  # The next silence will check again.
        except ApiError as error:
            # Stop waiting if the session is erased. A session token may not read the inbox, so for such a
            # caller a failure on the feed is final.
            if error.status == 404 or (self._failure and error.status in (401, 403)):
                self._last = self._read

    async def _is_open(self) -> bool:
        # A timer passes through these states in this order, so it cannot slip between the two reads.
        for state in ("scheduled", "pending"):
            async for event in self._session.events(state):
                if event.id == self._event_id:
                    return True
        return False
