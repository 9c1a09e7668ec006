"""A runner claims sessions and stores their turns through the `Store` port.

When a method raises `Unavailable`, its write may or may not have been committed.
"""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Literal, Protocol

from newtapi.content import Approver
from newtapi.records import TurnRecord, WebhookBody
from newtcore.builtins.checkpoint import Checkpoint
from newtcore.codec import Value
from newtcore.ports.budgets import Charge, Defaults, Reserved
from newtcore.prompt.history import History
from newtcore.prompt.prefix import Prefix
from newtcore.recall.found import Results
from newtcore.session.events import Arrival, Event
from newtcore.session.state import SessionState
from newtcore.session.timers import TimerChange
from newtcore.turn.journal import Entry

# After this many runners have died during a turn, its session is a suspect. A runner takes only one suspect
# at a time.
SUSPECT_DEATHS = 2
# After this many deaths, the turn fails without being run again.
FATAL_DEATHS = 5
LONGEST_WAIT_SECONDS = 300  # A turn that must be tried again waits at most this long.


def compaction_wait_seconds(earlier_failures: int) -> int:
    """Return how long a failed compaction waits: ten minutes, doubling up to about a week."""
    return 600 << min(earlier_failures, 10)


class Lease(Value, frozen=True):
    session_id: int
    epoch: int
    since: datetime | None = None  # It tells apart two leases that got the same epoch in a failover.


class ClaimLimits(Value, frozen=True):
    """These limits say how many sessions, and of which kinds, a runner will claim now."""

    total: int
    background: int
    # At most this many of the claimed sessions may be suspects.
    suspects: int
    # It maps each agent to its numbers of running sessions and free slots.
    agents: dict[str, tuple[int, int]]
    # These agents are throttled. Their newest sessions that have not failed are claimed first, as probes:
    # those are the likeliest to succeed if the agent works and only some of its sessions are in trouble.
    probed: tuple[str, ...] = ()
    waited_seconds: float = 0  # Only sessions that have been due for this long are claimed.
    # For each agent, this counts the running sessions of each tenant, starting with the tenant that has the
    # smallest share. The key '' stands for sessions without a tenant.
    tenants: dict[str, dict[str, int]] = {}
    reserved: int = 0  # This many of an agent's last slots go only to tenants with no running session.


class Claim(Value, frozen=True):
    """A claim is a new lease on a session, with everything that its turn starts from."""

    lease: Lease
    agent: str
    key: str
    now: datetime  # This is the database's time, as every stored time is.
    background: bool
    deaths: int
    failures: int
    compaction_failures: int
    cancel: bool
    compaction: Literal["none", "due", "waiting"]
    last_event: int
    settled_event: int  # This was `last_event` when the last turn ended.
    live_seq: int
    state: SessionState
    history: History
    journal: tuple[Entry, ...]
    arrivals: tuple[Arrival, ...]  # It is empty if there is a journal, which holds the turn's events.
    # If this newt cannot read the session, `unreadable` says why, and the stored documents above are empty.
    unreadable: str | None = None
    tenant: str | None = None
    has_budget: bool = False  # The tenant has a budget of its own.
    payer: str | None = None  # For a child session, this is the agent whose budgets it spends.
    weight: float = 1  # This is the tenant's weight.
    rehearsal: bool = False
    reads_as: str | None = None  # For a rehearsal, this is the key of the session that it was forked from.
    model: str | None = None  # This model takes the place of the one that the app chooses.

    @property
    def app_key(self) -> str:
        """Return the key by which the app knows the session. A rehearsal uses its original's key."""
        return self.reads_as or self.key


class NewQuestion(Value, frozen=True):
    """A tool asked this question during the turn, and it is still open when the turn ends."""

    id: str
    approver: Approver
    expires_at: datetime


ApprovalOutcome = Literal["taken", "overtaken", "answered", "closed"]


class Child(Value, frozen=True):
    """A commit creates this child session, with the event that gives it its job."""

    agent: str
    key: str
    state: SessionState
    event: Event


class Commit(Value, frozen=True):
    """A commit holds everything that is stored when a turn ends. Storing it deletes the turn's journal."""

    record: TurnRecord
    state: SessionState
    block: bytes | None = None
    entries: int = 0  # The block holds this many messages.
    checkpoint: Checkpoint | None = None
    kept_blocks: int = 0  # A new checkpoint leaves this many of the earlier blocks in the prompt.
    consumed: tuple[int, ...] = ()
    dead: tuple[int, ...] = ()
    timers: tuple[Event, ...] = ()
    unscheduled: tuple[str, ...] = ()
    questions: tuple[str, ...] | None = None  # These questions stay open. None means that nothing changed.
    asked: tuple[NewQuestion, ...] = ()
    webhook: WebhookBody | None = None
    children: tuple[Child, ...] = ()
    report: str | None = None  # The session's parent gets this text as a signal.
    announced: tuple[bytes, ...] = ()  # These frames also go to the feeds of the session's ancestors.


class Release(Value, frozen=True):
    """A release ends a lease. Without a commit, the turn stays open for the next runner to resume."""

    commit: Commit | None = None
    error: str | None = None  # It stays the session's last error until a turn consumes events.
    failures: int = 0
    wait_seconds: float = 0
    seen_event: int = 0  # An interactive event with a higher inbox id cuts `wait_seconds` short.
    died: bool = False  # The turn met a bug in newt, which counts as if its runner had died.
    # This runner cannot read the session, so the session waits out `wait_seconds` even if its turn is
    # cancelled.
    unreadable: bool = False
    # "failed" delays the next compaction by `compaction_wait_seconds`, and "due" does not end such a delay.
    compaction: Literal["same", "none", "due", "failed"] = "same"
    compaction_wait_seconds: float = 0
    timers: tuple[TimerChange, ...] = ()  # These changes are made in order, before the commit.
    expired: tuple[int, ...] = ()  # These inbox ids are of timer events that came too late to get a turn.
    over_budget: bool = False  # The turn waits for a budget, which is no sign that the agent is down.


class Write(Value, frozen=True):
    """A lease's writes are numbered from 1. A repeat changes nothing, and a write after a gap is refused."""

    lease: Lease
    number: int
    entries: tuple[Entry, ...] = ()
    frames: tuple[bytes, ...] = ()
    renew: bool = False  # The write extends the lease.
    release: Release | None = None
    charges: tuple[Charge, ...] = ()
    settled: tuple[int, ...] = ()  # These budget reservations end, and the charges take their place.


class WriteResult(Value, frozen=True):
    """The store answers each write with the session's latest state."""

    last_event: int  # It grows when an event is posted, or becomes ready after a resume or a retry.
    cancel: bool
    live_seq: int
    repeat: bool = False  # The write was already stored, so `live_seq` may be past its frames.
    has_budget: bool = False
    due: bool = False  # The released session has more to do, but the store has woken no runner for it.


class Waiting(Value, frozen=True):
    latest: WriteResult
    steers: tuple[Arrival, ...]
    interactive: bool  # An interactive event, whether it steers or not, is ready for a turn.


class Store(Protocol):
    async def claim(self, limits: ClaimLimits) -> Sequence[Claim]:
        """Lease due sessions: interactive first, then fairly across agents and tenants, then oldest."""

    async def give_back(self, leases: Sequence[Lease]) -> Sequence[Lease]:
        """End leases that this runner lost in a database outage, so that they do not count as deaths.

        Returns the leases that could not be ended yet. The caller must pass those again later.
        """

    async def write(self, write: Write) -> WriteResult:
        """Store the write and return the session's state. Raise `LeaseLost` if the lease has ended."""

    async def reserve(self, lease: Lease, defaults: Defaults, worst: Charge) -> Reserved:
        """Reserve budget for an attempt's highest possible cost.

        The whole amount counts as spent, unless a write under this lease replaces it with the real cost.
        """

    async def waiting(self, lease: Lease, known: Sequence[int], take: bool) -> Waiting:
        """Return the session's latest state. With `take`, also take the steers whose ids are not in `known`.

        Raise `LeaseLost` if the lease has ended.
        """

    async def open_approvals(self, lease: Lease) -> Sequence[str]:
        """Close the session's questions that have expired unanswered, and return the ids of the others."""

    async def take_approval(
        self, lease: Lease, question: str, relayed: bool, written_after: int | None
    ) -> ApprovalOutcome:
        """Decide whether the turn may send the answer to this question to the tool that asked it.

        `relayed` is True if the model passes the answer on from the conversation, and False if it came
        through the API. The outcome is one of these:

        "taken" means that the turn may send the answer. The question can no longer be withdrawn.

        "closed" means that the question was withdrawn, or has expired before a relayed answer.

        "answered" means that a relayed answer is refused, because one from the API is waiting.

        "overtaken" means that the person has written again since answering. `written_after` is the inbox id
        of their answer, or None to skip this check.
        """

    async def timers(self, lease: Lease) -> Sequence[Arrival]:
        """Return the next event of each timer that the agent or the app has set, soonest first."""

    async def running_children(self, lease: Lease) -> int:
        """Count the session's children that have not reported yet."""

    async def blocks_calling(self, lease: Lease, tool: str) -> tuple[Sequence[bytes], Sequence[bytes]]:
        """Return the history blocks that mention the tool: the rehearsal's own, and then its original's."""

    async def search_history(self, lease: Lease, queries: Sequence[str], limit: int, around: int) -> Results:
        """Return the best hits in the session's history, and `around` messages on either side of each."""

    async def save_prefix(self, prefix: Prefix) -> None:
        """Store the prefix. If a failover loses it, the write that opens a turn with it saves it again."""

    async def load_prefix(self, digest: bytes) -> Prefix | None: ...

    async def newest_prefix(self, agent: str) -> Prefix | None:
        """Return the agent's prefix that any runner saved last."""

    def wakeups(self) -> AsyncIterator[Sequence[int | str]]:
        """Yield the notifications that Postgres sends to every runner. Some may be lost.

        Each lists the ids of leased sessions whose inbox has changed, or names a failing agent whose sessions
        should be tried again at full speed. An empty list means that some session may be due.
        """
