"""The store in memory. tests/contract/test_store.py holds it to what Postgres does."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count

from msgspec.structs import replace

from newt_gateway.store import FramePage, SessionHead
from newt_runner.webhooks import Delivery, Lane
from newtcore.codec import encode, restore
from newtcore.errors import LeaseLost
from newtcore.ports.live import Frames
from newtcore.ports.store import SUSPECT_DEATHS, Claim, Lease, Waiting, WriteResult
from newtcore.prompt.history import History
from newtcore.prompt.prefix import Prefix
from newtcore.session.events import Arrival, Event
from newtcore.session.state import SessionState
from newtcore.turn.journal import Entry, Opened
from newtcore.turn.machine import MAX_EVENT_BYTES, MAX_EVENTS
from support.memory_jobs import Jobs

INTERACTIVE, BACKGROUND, SUSPECT = range(3)


@dataclass
class Row:
    inbox_id: int
    event: Event
    received_at: datetime
    state: str = "open"
    timer: str | None = None

    @property
    def arrival(self):
        return Arrival(self.inbox_id, self.event.deliver_at or self.received_at, self.event)

    @property
    def urgent(self):
        return self.event.awaited


@dataclass
class Session:
    id: int
    agent: str
    key: str
    first_seq: int  # frames are numbered after it
    due_at: datetime | None = None
    lane: int = INTERACTIVE
    paused: bool = False
    owned: bool = False
    epoch: int = 0
    last_write: int = 0
    deaths: int = 0
    taken: list = field(default_factory=list)
    cancel: bool = False
    failures: int = 0
    retry_at: datetime | None = None
    compact_at: datetime | None = None
    compaction_failures: int = 0
    last_event: int = 0
    settled_event: int = 0
    state: SessionState = field(default_factory=SessionState)
    live_from: int = 0
    parent: int | None = None
    working: bool = False
    events: dict = field(default_factory=dict)
    approvals: dict = field(default_factory=dict)  # of NewQuestion, by id
    taken_approvals: set = field(default_factory=set)  # by the open turn
    commits: list = field(default_factory=list)
    history: list = field(default_factory=list)  # the commits that have a block
    journal: list = field(default_factory=list)
    frames: list = field(default_factory=list)
    webhooks: list = field(default_factory=list)  # of Delivery, with the attempts so far
    webhook_due: datetime | None = None  # the first one's

    @property
    def live_seq(self):
        return self.first_seq + len(self.frames)

    @property
    def open(self):
        return [row for row in self.events.values() if row.state == "open"]


class MemoryStore(Jobs):
    """Every method is atomic and plain: whoever calls it adds the waiting and the faults."""

    def __init__(self, now, lease_seconds, wake=lambda owned: None):
        self.now = now
        self.sessions = {}  # by id
        self.deleted = []
        self._lease = timedelta(seconds=lease_seconds)
        self._wake = wake
        self._ids, self._inbox_ids = count(1), count(1)
        self._prefixes, self._newest_prefixes = {}, {}

    # The gateway's side

    def find(self, agent, key):
        return next((s for s in self.sessions.values() if (s.agent, s.key) == (agent, key)), None)

    def accept(self, agent, key, event):
        """The session, and whether the event is new to it."""
        if (s := self.find(agent, key)) is None:
            ended = max(
                (old.live_seq for old in self.deleted if (old.agent, old.key) == (agent, key)), default=0
            )
            s = Session(next(self._ids), agent, key, ended)
            self.sessions[s.id] = s
        if event.id in s.events:
            return s, False
        if self._add(s, event).urgent:
            s.retry_at = None
        s.frames.append(encode({"type": "received", "event_id": event.id, "inbox_id": s.last_event}))
        self._schedule(s)
        if s.owned:
            self._wake([s.id])
        return s, True

    def cancel(self, agent, key):
        s = self.find(agent, key)
        if s is None:
            return False
        answers = [row for row in s.open if row.event.answer and row.inbox_id not in s.taken]
        for row in answers:
            del s.events[row.event.id]
        reached = self._cancel_children(s) or bool(answers)
        if s.working:
            self._cancel_job(s)
        elif not (s.journal or self._held(s)):
            if not (
                waiting := [row.inbox_id for row in s.open if s.failures and row.arrival.at <= self.now()]
            ):
                return reached
            s.taken = waiting
        last = max((row.inbox_id for row in s.open if row.urgent and not s.paused), default=0)
        s.taken = s.taken or [r.inbox_id for r in s.open if r.inbox_id <= last and not r.event.deliver_at]
        s.cancel, s.retry_at = True, None
        self._changed(s)
        return True

    def withdraw_approval(self, agent, key, question):
        s = self.find(agent, key)
        if question not in s.approvals or question in s.taken_approvals:
            return False
        del s.approvals[question]
        for row in s.open:
            if (
                row.event.id in (f"newt/answer/{question}", f"newt/expiry/{question}")
                and row.inbox_id not in s.taken
            ):
                del s.events[row.event.id]
        if s.parent:
            self._signal(s, f"newt/child/withdrawn/{question}", "Your question was withdrawn.")
        self._changed(s)
        return True

    def pause(self, agent, key, paused):
        if s := self.find(agent, key):
            if s.paused and not paused and s.owned:
                s.last_event = next(self._inbox_ids)
            s.paused = paused
            self._changed(s)
        return s is not None

    def withdraw(self, agent, key, event_id):
        row = (s := self.find(agent, key)) and s.events.get(event_id)
        if not row or row.state == "consumed" or (row.state == "open" and row.inbox_id in s.taken):
            return False
        del s.events[event_id]
        troubled = (
            r for r in (row, *s.events.values()) if r.state != "consumed" and r.arrival.at <= self.now()
        )
        if not (s.owned or s.journal) and list(troubled) == [row]:  # nothing is left to fail
            s.failures, s.retry_at = 0, None
        self._changed(s)
        return True

    def retry(self, agent, key, event_id):
        row = (s := self.find(agent, key)) and s.events.get(event_id)
        if not row or row.state != "dead":
            return False
        row.state, s.retry_at = "open", None
        if s.owned:
            s.last_event = next(self._inbox_ids)
        self._changed(s)
        return True

    def put_timer(self, agent, key, change):
        s = self.find(agent, key)
        self._change_timer(s, change)
        self._changed(s)

    def _change_timer(self, s, change):
        old, new = next((row for row in s.open if row.timer == change.name), None), change.event
        if change.follows:
            if not self.still_follows(old, change):
                return
            if old and new and old.inbox_id in s.taken and new.deliver_at == old.event.deliver_at:
                return
        elif old and new and old.event.id.rpartition("/")[2] == new.id.rpartition("/")[2]:
            return
        if old and old.inbox_id in s.taken:
            old.timer = ""
        elif old:
            del s.events[old.event.id]
        if new:
            s.events.setdefault(new.id, Row(next(self._inbox_ids), new, self.now())).timer = change.name

    def still_follows(self, old, change):
        return old and old.inbox_id == change.follows

    def delete(self, agent, key, force):
        s = self.find(agent, key)
        if s is None or (self._held(s) and not force):
            return False
        if s.working:
            self._signal(self.sessions[s.parent], f"newt/child/{s.key}", f"The job {s.key} was erased.")
        self._erase(s)
        return True

    def heads(self, names):
        found = {name: self.find(*name) for name in names}
        return {name: SessionHead(s.id, s.live_seq, 0) for name, s in found.items() if s}

    def frames(self, session_id, after):
        if (s := self.sessions.get(session_id)) is None:
            return None
        lines = tuple(s.frames[max(after - s.first_seq, 0) :])
        return FramePage([Frames(s.live_seq, lines)], s.live_seq, s.live_seq)

    def _held(self, s):
        return s.owned and s.due_at > self.now()

    def _add(self, s, event):
        s.last_event = next(self._inbox_ids)
        return s.events.setdefault(
            event.id, Row(s.last_event, event, self.now(), timer=event.timer and event.timer.name)
        )

    def _changed(self, s):
        self._schedule(s)
        if s.owned or self._is_due(s):
            self._wake([s.id] if s.owned else [])

    def _is_due(self, s):
        return bool(not s.owned and s.due_at and s.due_at <= self.now())

    def _schedule(self, s):
        if s.owned:
            return
        times = [row.arrival.at for row in s.open] + [s.compact_at] * (s.compact_at is not None)
        s.due_at = self.now() if s.journal or s.cancel else None if s.paused else min(times, default=None)
        if s.due_at and s.retry_at:
            s.due_at = max(s.due_at, s.retry_at)
        urgent = any(row.urgent for row in s.open)
        s.lane = SUSPECT if s.deaths >= SUSPECT_DEATHS else INTERACTIVE if urgent else BACKGROUND

    # The runner's side

    def claim(self, limits):
        now, ranked = self.now(), []
        room = {INTERACTIVE: limits.total, BACKGROUND: limits.background, SUSPECT: limits.suspects}
        latest = now - timedelta(seconds=limits.waited_seconds)
        due = [s for s in self.sessions.values() if s.due_at and s.due_at <= latest and room[s.lane] > 0]
        for agent, (running, more) in limits.agents.items():
            own = sorted((s for s in due if s.agent == agent), key=lambda s: (s.lane, s.due_at))
            if agent in limits.probed:
                own.sort(key=lambda s: (s.lane, s.failures, now - s.due_at))
            del own[more:]
            ranked += [(s.lane == BACKGROUND, running + rank, s.due_at, s.id) for rank, s in enumerate(own)]
        claims = []
        for *_, session_id in sorted(ranked):
            s = self.sessions[session_id]
            if len(claims) < limits.total and room[s.lane] > 0:
                room[s.lane] -= 1
                claims.append(self._lease_out(s, now))
        return claims

    def _lease_out(self, s, now):
        background = s.lane == BACKGROUND

        def wanted(row):
            return row.inbox_id in s.taken if s.cancel else not s.paused

        arrivals = () if s.journal else self._next_events(s, wanted)
        compaction_due = s.compact_at and s.compact_at <= now and not s.paused
        s.deaths += s.owned
        s.owned, s.epoch, s.last_write, s.due_at, s.retry_at = True, s.epoch + 1, 0, now + self._lease, None
        s.lane = SUSPECT if s.deaths + 1 >= SUSPECT_DEATHS else s.lane
        s.taken = s.taken if s.journal else [arrival.inbox_id for arrival in arrivals]
        checkpoint = next((commit.checkpoint for commit in reversed(s.history) if commit.checkpoint), None)
        blocks = tuple(commit.block for commit in s.history[s.live_from :])
        return Claim(
            lease=Lease(s.id, s.epoch),
            agent=s.agent,
            key=s.key,
            now=now,
            background=background,
            deaths=s.deaths,
            failures=s.failures,
            compaction_failures=s.compaction_failures,
            cancel=s.cancel,
            compaction="due" if compaction_due else "waiting" if s.compact_at else "none",
            last_event=s.last_event,
            settled_event=s.settled_event,
            live_seq=s.live_seq,
            state=s.state,
            history=History(blocks, checkpoint, bool(s.history and s.history[-1].checkpoint)),
            journal=tuple(entry for stored in s.journal for entry in restore(stored, list[Entry])),
            arrivals=arrivals,
        )

    def give_back(self, leases):
        for lease in leases:
            if (s := self.sessions.get(lease.session_id)) is None:
                continue
            if s.owned and s.epoch == lease.epoch:
                s.owned, s.taken = False, s.taken if s.journal or s.cancel else []
            elif 1 <= s.epoch - lease.epoch <= s.deaths:
                s.deaths -= 1
            if s.lane == SUSPECT and s.deaths + s.owned < SUSPECT_DEATHS:
                s.lane = INTERACTIVE
            self._schedule(s)
        return ()

    def _next_events(self, s, wanted):
        ready = [row for row in s.open if row.arrival.at <= self.now() and wanted(row)]
        ready.sort(key=lambda row: (not row.event.deliver_at, row.event.deliver_at or 0, row.inbox_id))
        arrivals, size = [], 0
        for row in ready[:MAX_EVENTS]:
            if arrivals and (row.event.needs_own_turn or arrivals[0].event.needs_own_turn):
                break
            if size < MAX_EVENT_BYTES:
                arrivals.append(row.arrival)
            size += len(encode(row.event))
        return tuple(arrivals)

    def waiting(self, lease, known, take):
        s = self.sessions.get(lease.session_id)
        if s is None or not (s.owned and s.epoch == lease.epoch):
            raise LeaseLost

        def steers(row):
            return (
                take
                and not s.paused
                and row.event.policy == "steer"
                and not row.event.needs_own_turn
                and not row.event.deliver_at
                and row.inbox_id not in known
            )

        found = self._next_events(s, steers)
        s.taken += [arrival.inbox_id for arrival in found]
        interactive = not s.paused and any(row.urgent for row in s.open)
        return Waiting(WriteResult(s.last_event, s.cancel, s.live_seq), found, interactive)

    def answer_waits(self, s, question):
        return any(row.event.id == f"newt/answer/{question}" for row in s.open)

    def open_approvals(self, lease):
        if (s := self.sessions.get(lease.session_id)) is None:
            return []
        s.approvals = {
            name: each
            for name, each in s.approvals.items()
            if each.expires_at > self.now() or self.answer_waits(s, name)
        }
        return list(s.approvals)

    def take_approval(self, lease, question, relayed, written_after):
        s = self.sessions.get(lease.session_id)
        if not (s and question in s.approvals) or (
            relayed and s.approvals[question].expires_at <= self.now()
        ):
            return "closed"
        if relayed and self.answer_waits(s, question):
            return "answered"
        messages = (r for r in s.events.values() if r.event.kind == "message" and not r.event.deliver_at)
        if written_after is not None and any(row.inbox_id > written_after for row in messages):
            return "overtaken"
        s.taken_approvals.add(question)
        return "taken"

    def timers(self, lease):
        rows = self.sessions[lease.session_id].open if lease.session_id in self.sessions else []
        timers = [
            row.arrival
            for row in rows
            if row.timer or (row.event.by_agent and row.event.deliver_at > self.now())
        ]
        return sorted(timers, key=lambda timer: (timer.at, timer.inbox_id))

    def save_prefix(self, prefix):
        self._prefixes[prefix.digest] = encode(prefix)
        self._newest_prefixes[prefix.agent] = prefix

    def newest_prefix(self, agent):
        return self._newest_prefixes.get(agent)

    def load_prefix(self, digest):
        return restore(self._prefixes[digest], Prefix)

    def fence(self, s, write):
        """Whether the write is the next one of the session's owner. Raises if it never can be."""
        if s.epoch == write.lease.epoch and write.number <= s.last_write:
            return False
        if s.epoch != write.lease.epoch or write.number != s.last_write + 1 or not s.owned:
            raise LeaseLost
        return True

    def write(self, write):
        if (s := self.sessions.get(write.lease.session_id)) is None:
            raise LeaseLost
        if not self.fence(s, write):
            return WriteResult(s.last_event, s.cancel, s.live_seq, repeat=True, due=self._is_due(s))
        s.last_write = write.number
        s.frames += write.frames
        if write.renew:
            s.due_at = self.now() + self._lease
        if write.entries:
            assert bool(s.journal) != isinstance(write.entries[0], Opened), "a journal opens once, and first"
            if not s.journal and write.entries[0].compaction and not s.cancel:
                s.taken = []
            s.journal.append(encode(write.entries))
            s.deaths, s.lane = 0, INTERACTIVE if s.lane == SUSPECT else s.lane
        if write.release:
            self._release(s, write.release)
        return WriteResult(s.last_event, s.cancel, s.live_seq, due=self._is_due(s))

    def _release(self, s, release):
        now = self.now()
        for change in release.timers:
            self._change_timer(s, change)
        for row in s.open if release.expired else ():
            row.state = "consumed" if row.inbox_id in release.expired else "open"
        if release.commit:
            cancelled = s.cancel
            self._commit(s, release.commit)
            self._commit_jobs(s, release.commit, cancelled)
        if not s.journal:
            for row in s.open:
                if row.timer == "":
                    del s.events[row.event.id]
            s.cancel = s.cancel and bool(s.taken)
            s.taken = s.taken if s.cancel else []
        s.owned, s.failures, s.deaths = False, release.failures, s.deaths + 1 if release.died else 0
        news = any(row.urgent and row.inbox_id > release.seen_event for row in s.open)
        if release.wait_seconds and (release.died or not s.cancel) and not news:
            s.retry_at = now + timedelta(seconds=release.wait_seconds)
        match release.compaction:
            case "none":
                s.compact_at, s.compaction_failures = None, 0
            case "due":
                s.compact_at = s.compact_at or now
            case "failed":
                s.compact_at = now + timedelta(seconds=release.compaction_wait_seconds)
                s.compaction_failures += 1
        self._schedule(s)

    def _commit(self, s, commit):
        for row in s.open:
            if row.inbox_id in commit.consumed + commit.dead:
                row.state = "consumed" if row.inbox_id in commit.consumed else "dead"
                row.timer = None
            elif row.event.id in commit.unscheduled or row.timer in commit.unscheduled:
                del s.events[row.event.id]
        for timer in commit.timers:
            self._add(s, timer)
        if commit.questions is not None:
            for closed in s.approvals.keys() - commit.questions:
                del s.approvals[closed]
                if (expiry := s.events.get(f"newt/expiry/{closed}")) and expiry.state == "open":
                    del s.events[expiry.event.id]
            s.approvals |= {asked.id: asked for asked in commit.asked}
        s.taken_approvals.clear()
        if commit.checkpoint:
            s.live_from = len(s.history) - commit.kept_blocks
        s.commits.append(commit)
        s.history += [commit] * (commit.block is not None)
        if commit.webhook:
            s.webhook_due = s.webhook_due if s.webhooks else self.now()
            s.webhooks.append(Delivery(s.agent, s.id, len(s.commits), 0, encode(commit.webhook)))
        s.cancel = s.cancel and not commit.consumed + commit.dead
        s.journal, s.state, s.settled_event = [], commit.state, s.last_event

    # Webhooks

    def take(self, room, hold_seconds):
        taken = []
        for s in self.sessions.values():
            lane = s.agent, s.webhooks[0].lane if s.webhooks else None
            spare = room.get(lane, 0) > sum((each.agent, each.lane) == lane for each in taken)
            if s.webhooks and s.webhook_due <= self.now() and spare:
                s.webhooks[0] = replace(s.webhooks[0], attempt=s.webhooks[0].attempt + 1)
                s.webhook_due = self.now() + timedelta(seconds=hold_seconds)
                taken.append(s.webhooks[0])
        return taken

    def delivered(self, delivery):
        s = self.sessions.get(delivery.session_id)
        if not (s and s.webhooks and s.webhooks[0].number == delivery.number):
            return False
        del s.webhooks[0]
        if len(s.webhooks) > 1:
            s.webhooks[0] = replace(s.webhooks[0], lane=Lane.BACKLOG)
        s.webhook_due = self.now()
        return bool(s.webhooks)

    def failed(self, delivery, error, wait_seconds):
        if (s := self.sessions.get(delivery.session_id)) and s.webhooks[:1] == [delivery]:
            s.webhooks[0] = replace(delivery, lane=Lane.RETRY)
            s.webhook_due = self.now() + timedelta(seconds=wait_seconds)
