"""`RunningTurn` joins a turn's state machine to the things that the runner does its I/O with."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from newt_runner.clock import Clock
from newt_runner.context.pages import Pages
from newt_runner.files.reading import SessionFiles
from newt_runner.frames import Feed
from newt_runner.inbox import Inbox
from newt_runner.telemetry import report_call
from newt_runner.tools.credentials import Credentials
from newt_runner.writer import SessionWriter
from newtapi.context import EVERY_PAGE
from newtcore.ports.store import Claim, Store
from newtcore.ports.tools import Toolhost
from newtcore.turn.journal import Entry, Returned
from newtcore.turn.machine import Turn
from newtcore.turn.step import PlannedCall, Step
from newtinfra.settings.agents import Agent


class HandOver(Exception):
    """This runner is stopping, and leaves the turn open for another runner to resume."""


@dataclass
class RunningTurn:
    """This holds a turn and what it needs for I/O. It must not refer to its users, such as `ModelCalls`.

    A reference cycle would keep a finished turn, with all its pages, in memory until the next collection.
    """

    turn: Turn
    pages: Pages
    inbox: Inbox
    writer: SessionWriter
    feed: Feed
    clock: Clock
    files: SessionFiles  # Model calls go through it, to get the data of their media.
    toolhost: Toolhost
    store: Store
    credentials: Credentials
    timer_room: int  # The session may have this many timers.
    agent: Agent
    claim: Claim
    # This is True if the tools must be listed again. They may have changed without our hearing of it, since a
    # server's notice may have gone to another toolhost.
    tools_may_be_stale: bool = False
    _on_feed_already: Step | None = field(init=False)

    def __post_init__(self) -> None:
        # Version 0.1.0 put a step's text on the feed as soon as the model had written it. So if that version
        # opened the turn, the last step's replies are not put there again.
        self._on_feed_already = (
            self.turn.steps[-1] if self.turn.steps and self.turn.opened.format == 1 else None
        )

    def ms(self) -> int:
        """Return the milliseconds since the turn opened."""
        return self.clock.ms_since(self.turn.opened.at)

    def record(self, entry: Entry) -> None:
        """Apply the entry to the turn, and queue it for the stored journal."""
        self.turn.apply(entry)
        self.writer.entry(entry)

    def record_decided(self, entry: Entry) -> None:
        """Record an entry that needed no I/O. If it is a call's result, the feed shows that call too."""
        if not isinstance(entry, Returned):
            self.record(entry)
            return
        call = self.turn.steps[-1].calls[entry.call_id]
        if call.started_ms is None and not call.intended:
            self.feed.tool_started(call)
        self.record_result(call, entry)

    def record_result(self, call: PlannedCall, result: Returned) -> None:
        now = self.ms()
        start = now if call.started_ms is None else call.started_ms
        self.record(result := replace(result, start_ms=start, duration_ms=now - start))
        self.feed.tool_finished(call, result)
        self.publish_replies()
        report_call(self.turn, call, result)
        if result.status == "unknown":
            self.pages.workspace.invalidate(EVERY_PAGE)
        if not call.repeatable:
            self.writer.hurry()  # After a crash, a result that was not yet written would be unknown.

    def publish_replies(self) -> None:
        """Put a step's replies on the feed. They are written together with the entry that ends the step."""
        step = self.turn.steps[-1]
        if not (self.agent.live_stream and step.has_all_results) or step is self._on_feed_already:
            return
        if step.texts and step.taken_back and not (self.turn.replies.text_is_private or step.is_output):
            self.feed.text_reset()
        for reply in self.turn.replies.of(step):
            self.feed.reply(reply)

    @property
    def delays_a_person(self) -> bool:
        """Return True if the turn is a compaction that should give way to a person's event."""
        return self.turn.opened.compaction and self.inbox.interactive and self.turn.lane == "background"

    def must_stop(self) -> bool:
        return bool(self.inbox.cancel or self.inbox.leaving or self.delays_a_person)
