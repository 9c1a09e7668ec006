"""Serve live feeds, which deliver each stored frame once and in order even if the bus does not.

A feed subscribes to the bus, and then reads the store. From the bus it takes only frames that continue its
numbering. Anything else (a gap, a full queue, a session created or deleted, the periodic check) marks the
feed stale, and a stale feed reads the store again. So a false alarm costs a query, and no frame is lost.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress

from newt_gateway.names import SessionName
from newt_gateway.store import SessionHead, SessionStore
from newtapi.frames import Received, read_frame
from newtcore.codec import encode, restore
from newtcore.errors import Unavailable
from newtcore.ports.live import Bus, Frames, Unsubscribe, live_subject, unpack_frames

CHECK_SECONDS = 2.0
KEEP_ALIVE_SECONDS = 15.0
_QUEUED_BYTES = 256 << 10  # A reader that falls further behind than this catches up from the store.
_READS_AT_ONCE = 3  # The limit keeps thousands of readers that reconnect together from delaying writes.
# This subject carries the name of each session that is created or deleted.
_SESSIONS_SUBJECT = "newt.sessions"

# A line is a frame's number, or None if the frame is not stored, and its JSON.
FeedLine = tuple[int | None, bytes]


class _Feed:
    def __init__(self, cursor: int, room: int, only: int | None) -> None:
        self.only = only
        self.session_id: int | None = None
        self.unsubscribe: Unsubscribe | None = None
        self.position = cursor  # This is the number of the last frame that was queued.
        # This is the number of the last queued frame that a runner wrote, which excludes `received`.
        self.runner_position = cursor
        self.queue: list[FeedLine] = []
        self.queued_bytes = 0
        self.stale = True
        # This is set if a failover or a restore has undone frames that the reader already has.
        self.went_back = False
        self._last = (0, b"")  # These are the number and the text of the last stored frame that was queued.
        self.ended = False
        self.changed = asyncio.Event()
        self._room = room
        self._alarm: asyncio.TimerHandle | None = None

    def receive(self, data: bytes) -> None:
        run = unpack_frames(data)
        seq, line = self._last
        if run.stored and seq and 0 <= run.last_seq - seq < len(run.lines):
            self.went_back |= run.lines[seq - run.last_seq - 1] != line
        if self.went_back:
            self.mark_stale()
            return
        fits = len(self.queue) + len(run.lines) <= self._room and self.queued_bytes < _QUEUED_BYTES
        if not run.stored:
            # An unstored frame, such as a text delta, is dropped if the runner has stored a later frame. A
            # later `received` frame does not count, since the gateway writes it and the runner may not know
            # of it.
            if fits and self.runner_position <= run.last_seq <= self.position:
                self.queue += [(None, line) for line in run.lines]
                self.queued_bytes += len(data)
        elif fits and run.last_seq - len(run.lines) <= self.position:
            self.take(run)
        self.stale |= run.last_seq > self.position
        self.changed.set()

    def take(self, run: Frames) -> None:
        numbered = enumerate(run.lines, run.last_seq - len(run.lines) + 1)
        if not (new := [(seq, line) for seq, line in numbered if seq > self.position]):
            return
        self.queue += new
        self.queued_bytes += sum([len(line) for _, line in new])
        self.position, self._last = run.last_seq, new[-1]
        for seq, line in reversed(new):
            if not isinstance(read_frame(line), Received):
                self.runner_position = seq
                break

    async def wait_until(self, deadline: float) -> None:
        """Wait for a change, at most until the deadline. Timers are costly, so many waits share one."""
        if self._alarm is None:
            self._alarm = asyncio.get_running_loop().call_at(deadline, self._ring)
        await self.changed.wait()

    def _ring(self) -> None:
        self._alarm = None
        self.changed.set()

    async def close(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        if self.unsubscribe:
            await self.unsubscribe()

    def rewind(self) -> None:
        self.position = self.runner_position = 0
        self.went_back, self._last = False, (0, b"")

    def lags(self, head: SessionHead | None) -> bool:
        if head is None:
            return self.session_id is not None
        return self.stale or head.session_id != self.session_id or head.live_seq != self.position

    def mark_stale(self) -> None:
        self.stale = True
        self.changed.set()


class Feeds:
    def __init__(self, store: SessionStore, bus: Bus, queued_frames: int) -> None:
        self._store = store
        self._bus = bus
        self._room = queued_frames
        self._open: dict[SessionName, set[_Feed]] = {}
        self._reading = asyncio.Semaphore(_READS_AT_ONCE)
        self.closed = False

    @property
    def count(self) -> int:
        return sum(map(len, self._open.values()))

    async def follow(
        self, session: SessionName, cursor: int, only: int | None = None
    ) -> AsyncGenerator[list[FeedLine], None]:
        """Yield batches of the frames after `cursor`, until the session is deleted or the gateway stops.

        The first batch comes at once, and may be empty. A later empty one asks for a keep-alive. If `only`
        gives a session's id, the feed never follows a new session that has taken the same name.
        """
        feed = _Feed(cursor, self._room, only)
        self._open.setdefault(session, set()).add(feed)
        try:
            await self._catch_up(session, feed)
            while True:
                batch, feed.queue, feed.queued_bytes = feed.queue, [], 0
                yield batch
                await self._wait(session, feed)
                if self.closed or (feed.ended and not feed.queue):
                    return
        finally:
            self._open[session].discard(feed)
            if not self._open[session]:
                del self._open[session]
            await feed.close()

    async def publish(self, session_id: int, frames: Frames) -> None:
        await self._bus.publish(live_subject(session_id), frames.pack())

    async def announce(self, session: SessionName) -> None:
        """Tell every gateway's feeds that the session was created or deleted."""
        await self._bus.publish(_SESSIONS_SUBJECT, encode(session))

    def close(self) -> None:
        """End every feed. Its reader resumes at another gateway."""
        self.closed = True
        for feeds in self._open.values():
            for feed in feeds:
                feed.changed.set()

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        unsubscribe = await self._bus.subscribe(_SESSIONS_SUBJECT, self._session_changed)
        checking = asyncio.create_task(self._check_for_ever())
        try:
            yield
        finally:
            checking.cancel()
            await asyncio.wait([checking])
            await unsubscribe()

    async def _wait(self, session: SessionName, feed: _Feed) -> None:
        """Wait until there is something to send, or a keep-alive is due."""
        clock = asyncio.get_running_loop().time
        keep_alive = clock() + KEEP_ALIVE_SECONDS
        while not (feed.queue or feed.ended or self.closed):
            feed.changed.clear()
            if feed.stale and await self._catch_up(session, feed):
                continue
            if clock() >= keep_alive:
                return
            await feed.wait_until(keep_alive)

    async def _catch_up(self, session: SessionName, feed: _Feed) -> bool:
        """Read one page from the store. If that is down, return False; the periodic check will try again."""
        # Clear the flag before the read, so that a feed that goes stale during the read stays marked.
        feed.stale = False
        try:
            if feed.session_id is None:
                await self._attach(session, feed)
            if feed.session_id is not None:
                await self._read(feed.session_id, feed)
        except Unavailable:
            feed.stale = True
            return False
        return True

    async def _attach(self, session: SessionName, feed: _Feed) -> None:
        async with self._reading:
            head = (await self._store.heads([session])).get(session)
        if feed.only and (head is None or head.session_id != feed.only):
            feed.ended = True
            return
        if head is None or feed.position > head.live_seq:
            feed.rewind()  # The cursor is from an earlier session of this name, which was deleted.
        if head is not None:
            feed.unsubscribe = await self._bus.subscribe(live_subject(head.session_id), feed.receive)
            feed.session_id = head.session_id

    async def _read(self, session_id: int, feed: _Feed) -> None:
        if feed.went_back:
            feed.rewind()
        async with self._reading:
            page = await self._store.frames(session_id, after := feed.position)
        if page is None:
            feed.ended = True
            return
        if page.live_seq < after:
            feed.went_back = feed.stale = True
            return
        for run in page.runs:
            feed.take(run)
        feed.position = max(feed.position, page.through)
        feed.stale |= page.live_seq > feed.position

    def _session_changed(self, data: bytes) -> None:
        for feed in self._open.get(restore(data, SessionName), ()):
            feed.mark_stale()

    async def _check_for_ever(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            if self._open:
                with suppress(Unavailable):
                    await self._check()

    async def _check(self) -> None:
        sessions = list(self._open)
        heads = await self._store.heads(sessions)
        for session in sessions:
            for feed in self._open.get(session, ()):
                if feed.lags(heads.get(session)):
                    feed.mark_stale()
