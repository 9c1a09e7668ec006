"""These are the interfaces through which the gateway reads and writes the database.

Every method may raise `Unavailable`. One that is about a session raises `NotFound` when there is
none, unless it says otherwise, and `Conflict` when the session's state forbids the change.
"""

from collections.abc import AsyncGenerator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar
from uuid import UUID

from newt_gateway.names import SessionName
from newtapi.content import EventState
from newtapi.records import TurnRecord, WebhookBody
from newtcore.ports.live import Frames
from newtcore.recall.found import Results, SearchView
from newtcore.session.events import Event

T = TypeVar("T")

Place = str | tuple[datetime, str]  # A list of sessions starts after this key, or this time and key.
Counters = Mapping[str, Any]  # This maps column names to a session's state and counts, or to sums of usage.
# An exported row is its session as `agent/key`, the kind of row, and its columns.
ExportedRow = tuple[str, str, dict[str, Any]]
# An event is "held" if it is open, its session is paused, and no turn is open.
Progress = Literal["open", "held", "consumed", "dead"]

# However many events follow it, an event waits at most this many times its `hold`.
MOST_HOLDS = 5


class Posting(NamedTuple):
    """This is an event to store, with what the store needs to know to schedule it."""

    session: SessionName
    event: Event
    steers: bool  # This is true if the event may join a running turn.
    hold: timedelta | None  # The policy `collect` waits this long for more events.
    # If this is set, the event goes only to the session with this id, and never creates a new one.
    only_in: int | None = None
    tenant: str | None = None


class Stored(NamedTuple):
    inbox_id: int
    session_id: int
    created: bool  # This is true if the event created its session.
    received: Frames
    wakes: bool  # This is true if the session may have become due, so that a runner must be woken.


class Duplicate(NamedTuple):
    """This is the event that the session already has under the posted id."""

    inbox_id: int
    event: Event


class Listed(NamedTuple, Generic[T]):
    items: list[T]
    next: int | None  # The next page starts here. It is None on the last page.


class KeptEvent(NamedTuple):
    inbox_id: int
    received_at: datetime
    error: str | None
    event: Event
    taken: bool = False  # This is true if the open turn is working on the event.


class QueuedWebhook(NamedTuple):
    number: int
    attempts: int
    last_error: str | None
    due_at: datetime | None
    body: WebhookBody


class ForkOptions(NamedTuple):
    through_turn: UUID | None
    rehearsal: bool
    empty: bool
    model: str | None


class SessionHead(NamedTuple):
    """A session's head is its id, and how far its feed and its history have got."""

    session_id: int
    live_seq: int
    history_entries: int


class FramePage(NamedTuple):
    runs: list[Frames]
    through: int  # The page has every stored frame up to this number.
    live_seq: int


class HistoryBlock(NamedTuple):
    number: int
    turn: str
    first_seq: int
    body: bytes


class InboxStore(Protocol):
    async def accept(self, posting: Posting) -> Stored | Duplicate:
        """Store the event, in a new session if need be. Return after the commit, or raise `InboxFull`."""

    async def state(self, session_id: int, event_id: str) -> Progress | None: ...

    async def last_open(self, session_id: int, prefix: str) -> str | None:
        """Return the id of the newest open event whose id starts with the prefix."""

    async def events(
        self, session: SessionName, state: EventState, after: int, limit: int
    ) -> Listed[KeptEvent]: ...

    async def withdraw(self, session: SessionName, event_id: str) -> None: ...

    async def retry(self, session: SessionName, event_id: str) -> None: ...

    async def retry_all(self, agent: str) -> int: ...

    async def file(self, session: SessionName, inbox_ids: Sequence[int], block: bytes) -> bool:
        """Move held events to history: consume them and append the block.

        If any of them is no longer held, do nothing and return False.
        """

    async def record(self, session: SessionName, receipt: Event, block: bytes) -> Event | None:
        """Append the block to history, and store `receipt` to detect a repeat.

        If an event with the receipt's id exists, do nothing and return that event.
        """


class SessionStore(Protocol):
    async def ping(self) -> None: ...

    async def token_secret(self) -> bytes:
        """Return the random secret with which every gateway signs session tokens."""

    async def create(self, session: SessionName) -> bool:
        """Create the session, or return False if it already exists."""

    async def create_rehearsal(self, session: SessionName) -> tuple[int, bool]:
        """Return the rehearsal's id, and whether it is new. Raises `Conflict` if the session is live."""

    async def name_tenant(self, session: SessionName, tenant: str) -> None: ...

    async def status(self, session: SessionName) -> Counters: ...

    async def statuses(
        self, agent: str, state: str | None, place: Place, limit: int, tenant: str | None, part: str
    ) -> list[Counters]:
        """List the status of the agent's sessions that come after `place`, where the previous page ended.

        If `place` is a key, sessions are listed by key. If it is a time and a key, the most recently active
        come first.

        If `part` is given, only keys that contain it match, and only a limited number of sessions are read.
        When that limit is reached, the list ends with the last session read, so that the next page can go on
        from there. That row has `gave_up` set, and `unwanted` too if its key does not match.
        """

    async def turns(self, session: SessionName, before: int | None, limit: int) -> Listed[TurnRecord]: ...

    async def fork(self, source: SessionName, target: SessionName, how: ForkOptions) -> int:
        """Copy history and return the number of entries. Raises `Invalid` for an unknown turn."""

    async def delete(self, session: SessionName, force: bool, forks: bool = False) -> None: ...

    def export(self, session: SessionName) -> AsyncGenerator[list[ExportedRow], None]:
        """Yield all that is stored for the session and its descendants, in pages that are never empty."""

    async def cancel(self, session: SessionName) -> None: ...

    async def dismiss_error(self, session: SessionName) -> None: ...

    async def end_waits(self, session: SessionName) -> int:
        """Make the session's turn and compaction due now if they wait for a retry, and return how many did.

        This also tells runners to stop throttling the agent.
        """

    async def end_all_waits(self, agent: str) -> int: ...

    async def children(self, session: SessionName, before: int | None, limit: int) -> Listed[Counters]: ...

    async def set_paused(self, session: SessionName, paused: bool) -> None: ...

    async def heads(self, sessions: Sequence[SessionName]) -> dict[SessionName, SessionHead]:
        """Read the id and the counters of each session that exists, in one query."""

    async def frames(self, session_id: int, after: int) -> FramePage | None:
        """Read the stored frames that follow `after`, or return None if the session is gone."""

    async def blocks(self, session_id: int, after_block: int, after_seq: int) -> list[HistoryBlock]:
        """Read the next few blocks of history that hold a message after `after_seq`."""

    async def search(self, session_id: int, words: str, limit: int, view: SearchView) -> Results: ...

    async def blocks_before(self, session_id: int, block: int | None) -> list[HistoryBlock]:
        """Read a few blocks before this one, newest first. With None, start at the end of history."""


class WebhookStore(Protocol):
    async def undelivered(self, session: SessionName, after: int, limit: int) -> Listed[QueuedWebhook]: ...

    async def retry(self, session: SessionName) -> int:
        """Make the session's failed webhook due now, and return how many there were: 0 or 1."""

    async def retry_all(self, agent: str) -> int: ...

    async def drop(self, session: SessionName, webhook_id: str) -> None: ...
