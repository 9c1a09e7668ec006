"""`SessionWriter` stores a session's entries and frames in order during its turn, and renews the lease."""

import asyncio
from collections.abc import Callable
from itertools import takewhile

from msgspec.structs import replace

from newtcore.errors import Unavailable
from newtcore.ports.budgets import Charge
from newtcore.ports.live import Bus, Frames, live_subject
from newtcore.ports.store import Claim, Release, Store, Write, WriteResult, compaction_wait_seconds
from newtcore.storage import Unstorable
from newtcore.turn.journal import Entry

OnWritten = Callable[[Write, WriteResult], None]

_LINGER_SECONDS = 0.05  # A write waits this long, so that the results of quick calls can share it.
_RETRY_SECONDS = 0.2
_RENEW_AFTER = 1 / 3  # This and the next are fractions of the lease's length.
_STOP_AFTER = 0.9
_DAY_SECONDS = 86_400


class SessionWriter:
    def __init__(self, store: Store, bus: Bus, claim: Claim) -> None:
        self._store = store
        self._bus = bus
        self._lease = claim.lease
        self._subject = live_subject(claim.lease.session_id)
        self._loop = asyncio.get_running_loop()
        self._entries: list[Entry] = []
        self._frames: list[tuple[bytes, bool]] = []  # Each frame comes with whether it is to be stored.
        self._charges: list[Charge] = []
        self._settled: list[int] = []
        self._release: Release | None = None
        self._flushes: list[asyncio.Future[None]] = []
        self._wake = asyncio.Event()
        self._linger: asyncio.TimerHandle | None = None
        self._written = 0
        self._compaction_wait = compaction_wait_seconds(claim.compaction_failures)
        # These are the seconds until midnight UTC, the earliest that a budget's period can end.
        self._day_left = _DAY_SECONDS - claim.now.timestamp() % _DAY_SECONDS
        self._live_seq = claim.live_seq
        self._lease_ends = 0.0  # This time is on the event loop's clock.
        # Each write updates this, so that a new budget binds running turns too.
        self.has_budget = claim.has_budget
        self.left_due = False  # The session had more to do when it was released.
        self.failure: Unavailable | None = None  # The write that is under way has met this error.

    def entry(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._soon()

    def charge(self, charges: tuple[Charge, ...], settles: int | None) -> None:
        self._charges += charges
        if settles:
            self._settled.append(settles)
        if charges or settles:  # Only a write clears the timer, so it must not start with nothing to write.
            self._soon()

    def frame(self, line: bytes, stored: bool) -> None:
        self._frames.append((line, stored))
        if stored:
            self._soon()
        else:
            self.hurry()

    def _soon(self) -> None:
        if self._linger is None:
            self._linger = self._loop.call_later(_LINGER_SECONDS, self.hurry)

    def hurry(self) -> None:
        self._wake.set()

    def hurry_first(self) -> None:
        """Make the lease's first write now, so that the feed shows at once that the turn has started."""
        if not self._written:
            self.hurry()

    async def flush(self) -> None:
        """Return once every entry so far is committed."""
        self._flushes.append(flushed := self._loop.create_future())
        self.hurry()
        await flushed

    def release(self, release: Release) -> None:
        """Make the last write. `run` returns when it is committed."""
        if release.compaction == "failed":
            most = self._day_left if release.over_budget else self._compaction_wait
            release = replace(release, compaction_wait_seconds=min(self._compaction_wait, most))
        self._release = release
        if release.commit:
            self._entries.clear()  # The commit would only delete them.
        self.hurry()

    async def run(self, claimed_at: float, lease_seconds: float, on_written: OnWritten) -> None:
        """Write until the release is stored. Raises `LeaseLost`, or `TimeoutError` if it cannot renew."""
        # The lease counts from before the claim was sent, so it always ends sooner here than in the database.
        renew_at = claimed_at + lease_seconds * _RENEW_AFTER
        self._lease_ends = claimed_at + lease_seconds
        async with asyncio.timeout_at(claimed_at + lease_seconds * _STOP_AFTER) as lease:
            alarm = self._loop.call_at(renew_at, self.hurry)
            try:
                while True:
                    await self._wake.wait()
                    self._wake.clear()
                    await self._publish_unstored()
                    now = self._loop.time()
                    renew = now >= renew_at - _LINGER_SECONDS  # A timer may fire a little early.
                    waiting = self._entries or self._frames or self._charges or self._settled
                    if not (renew or waiting or self._flushes or self._release):
                        continue
                    if await self._write(renew, on_written):
                        return
                    if renew:
                        lease.reschedule(now + lease_seconds * _STOP_AFTER)
                        self._lease_ends = now + lease_seconds
                        renew_at = now + lease_seconds * _RENEW_AFTER
                        alarm.cancel()
                        alarm = self._loop.call_at(renew_at, self.hurry)
            finally:
                alarm.cancel()

    def store_is_to_blame(self) -> bool:
        """After `run` has raised, return True if the lease was lost to an outage, and not to this turn.

        A turn can lose the lease with a write that no store would take, or by blocking the process until the
        lease has ended.
        """
        if self.failure:
            return not isinstance(self.failure, Unstorable)
        return self._loop.time() < self._lease_ends

    def _take_frames(self, stored: bool) -> tuple[bytes, ...]:
        run = tuple(line for line, _ in takewhile(lambda frame: frame[1] == stored, self._frames))
        del self._frames[: len(run)]
        return run

    async def _publish_unstored(self) -> None:
        while lines := self._take_frames(stored=False):
            await self._bus.publish(self._subject, Frames(self._live_seq, lines, stored=False).pack())

    async def _write(self, renew: bool, on_written: OnWritten) -> bool:
        if self._linger:
            self._linger.cancel()
            self._linger = None
        frames = self._take_frames(stored=True)
        if self._frames:
            self.hurry()
        release = None if self._frames else self._release
        self._written += 1
        spent = tuple(self._charges), tuple(self._settled)
        self._charges, self._settled = [], []
        write = Write(self._lease, self._written, tuple(self._entries), frames, renew, release, *spent)
        flushes, self._flushes, self._entries = self._flushes, [], []

        result = await self._write_with_retries(write)
        self._live_seq, self.has_budget = result.live_seq, result.has_budget
        self.left_due = result.due
        if release is None:
            on_written(write, result)
        for flushed in flushes:
            if not flushed.done():
                flushed.set_result(None)
        if frames:
            await self._bus.publish(
                self._subject, Frames(result.live_seq, () if result.repeat else frames).pack()
            )
        return release is not None

    async def _write_with_retries(self, write: Write) -> WriteResult:
        """Repeat the write, under the same number, until it is committed or the lease is over."""
        while True:
            try:
                result = await self._store.write(write)
            except Unavailable as error:
                self.failure = error
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self.failure = None
                return result
