"""The loop does what `Turn.next` asks for, and writes each outcome to the journal."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import assert_never

from msgspec.structs import replace

from newt_runner.clock import Clock
from newt_runner.context.pages import Pages
from newt_runner.files.reading import SessionFiles
from newt_runner.frames import Feed, TextToFeed
from newt_runner.inbox import Inbox, Leaving
from newt_runner.model.attempts import Attempts
from newt_runner.model.refusals import Refusals, is_empty
from newt_runner.recorder import Recorder
from newt_runner.telemetry import report_call
from newt_runner.tools.credentials import Credentials
from newt_runner.tools.local_calls import LocalCalls
from newt_runner.tools.questions import objection
from newt_runner.tools.served_calls import ServedCalls
from newt_runner.tools.tool_timers import within_room
from newt_runner.writer import SessionWriter
from newtapi.context import EVERY_PAGE
from newtapi.records import Usage
from newtcore.errors import Doubtful, Overflow, Rejected, Unavailable
from newtcore.ports.model import ModelReply, ModelRequest, Unheard
from newtcore.ports.store import Claim, Store
from newtcore.ports.tools import Toolhost
from newtcore.session.pace import pauses
from newtcore.turn import ending, rehearsal
from newtcore.turn.actions import (
    AskModel,
    CheckOutput,
    Fail,
    Finish,
    MarkAsked,
    ReadFile,
    Record,
    RunCalls,
    TakeSteers,
)
from newtcore.turn.journal import Asked, Attempted, Entry, Intended, Replied, Returned, Steered, Unsent
from newtcore.turn.machine import Turn
from newtcore.turn.step import PlannedCall, Step
from newtinfra.deltas import MergedText

# Past this many, a turn keeps only attempts that cost tokens, so that an outage cannot fill its journal.
_MOST_ATTEMPTS = 1000
_MOST_ADDED_TOKENS = 32_000  # When reasoning used up the output tokens, a retry gets at most this many more.


class HandOver(Exception):
    """This runner is stopping, and leaves the turn open for another runner to resume."""


@dataclass
class Loop:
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
    live_stream: bool
    claim: Claim
    attempts: Attempts = field(init=False)
    refusals: Refusals = field(init=False)
    _on_feed_already: Step | None = field(init=False)
    advanced: bool = False
    # The tools must be listed again. Another toolhost may be the one that would report their change.
    tools_may_be_stale: bool = False

    def __post_init__(self) -> None:
        recorder = Recorder(self.turn, self.writer, self.clock)
        self._record, self._ms = recorder.record, recorder.ms
        self.attempts = Attempts(self.files, self._ms)
        self.refusals = Refusals(self.turn, self.claim, self.attempts, self._record)
        # Version 0.1.0 put a step's text on the feed as soon as the model had written it.
        self._on_feed_already = (
            self.turn.steps[-1] if self.turn.steps and self.turn.opened.format == 1 else None
        )

    async def run(self) -> Fail | None:
        """Run the turn, and return its failure if any. `Unavailable` and `HandOver` leave the turn open."""
        while True:
            await self.inbox.up_to_date()
            action = self.turn.next(bool(self.inbox.steers))
            if isinstance(action, Finish | Fail):
                if self.inbox.cancel and not self.turn.opened.compaction:
                    return ending.CANCELLED
            elif not isinstance(action, Record) and (stopped := self._stopped()):
                return stopped
            match action:
                case Finish():
                    return None
                case Fail():
                    return action
                case Record():
                    for entry in action.entries:
                        self.record_decided(entry)
                case TakeSteers():
                    self._record(steered := Steered(self.inbox.take_steers()))
                    self.feed.turn_steered(steered.arrivals)
                case ReadFile():
                    with self._attempts_on_record():
                        async with self.inbox.interrupt_if(self._must_stop):
                            self._record(await self.files.read(action.file, self._transcribe))
                case AskModel():
                    with self._attempts_on_record():
                        failure = await self._ask(action)
                    if failure:
                        return failure
                case RunCalls():
                    await self._run_calls(action.calls)
                case CheckOutput():
                    self._record(await self.turn.output.check(self._local_calls().compute))
                case MarkAsked():
                    self.inbox.refresh()
                    await self.inbox.up_to_date()
                    self._record(Asked(self.inbox.last_event))
                case _:
                    assert_never(action)

    def _stopped(self) -> Fail | None:
        if self.inbox.cancel:
            return ending.CANCELLED
        if self.inbox.leaving:
            raise HandOver
        return ending.INTERRUPTED if self._delays_a_person else None

    @property
    def _delays_a_person(self) -> bool:
        return self.turn.opened.compaction and self.inbox.interactive and self.turn.lane == "background"

    def record_decided(self, entry: Entry) -> None:
        if not isinstance(entry, Returned):
            self._record(entry)
            return
        call = self.turn.steps[-1].calls[entry.call_id]
        if call.started_ms is None and not call.intended:
            self.feed.tool_started(call)
        self._settle(call, entry)

    # The model

    @contextmanager
    def _attempts_on_record(self) -> Iterator[None]:
        """Journal a call's attempts only after the block, since any entry resets the count of crashes."""
        try:
            yield
        except Unavailable:
            self._record_attempts()
            raise
        self._record_attempts()

    async def _transcribe(self, request: ModelRequest) -> ModelReply:
        request = replace(request, tenant=self.claim.tenant, weight=self.claim.weight)
        return await self.attempts.complete(request, Unheard(), answered="transcribed")

    def _record_attempts(self) -> None:
        full = len(self.turn.attempts) >= _MOST_ATTEMPTS
        if attempts := tuple(each for each in self.attempts.take() if not full or each.usage != Usage()):
            self._record(Attempted(attempts))

    async def _ask(self, ask: AskModel) -> Fail | None:
        turn, bootstrap = self.turn, self.turn.prefix.bootstrap
        streamed = self.live_stream and not (turn.replies.text_is_private or turn.output.is_expected)
        cap = bootstrap.max_output_tokens
        if ask.more_room:
            cap += min(3 * cap, _MOST_ADDED_TOKENS)
        request = ModelRequest(
            *(turn.prefix.agent, turn.session, bootstrap.model, turn.prompt()),
            *(cap, ask.effort, turn.lane, streamed),
            tenant=self.claim.tenant,
            weight=self.claim.weight,
            # A compaction replaces the history that it reads, so caching it for an hour would be wasted.
            long_cache=pauses(turn.opened.state, turn.opened.at) and not turn.opened.compaction,
        )
        self.writer.hurry()  # The write then overlaps the wait for the model.
        try:
            reply = await self._reply(request)
        except (Overflow, Rejected, Doubtful) as error:
            if ask.more_room and not isinstance(error, Doubtful):
                # The larger cap may be all that the host refuses, and no event is to blame for that.
                return await self._ask(AskModel(ask.effort))
            async with self.inbox.interrupt_if(self._must_stop):
                return await self.refusals.refused(request, error)
            return None
        if reply and turn.has_said_nothing and is_empty(reply) and reply.stop != "cut":
            async with self.inbox.interrupt_if(self._must_stop):
                if await self.refusals.explain_silence(request):
                    return None
        if reply:
            self.refusals.answered()
            self.advanced = True
            attempt = self.attempts.claim(reply)
            reply = turn.planner.with_unique_ids(reply, len(turn.steps))
            self._record(Replied(reply, ask.effort, attempt.start_ms, attempt.duration_ms))
            self._publish_replies()
        return None

    def _publish_replies(self) -> None:
        """Put a step's replies on the feed. They are written together with the entry that ends the step."""
        step = self.turn.steps[-1]
        if not (self.live_stream and step.has_all_results) or step is self._on_feed_already:
            return
        if step.texts and step.taken_back and not (self.turn.replies.text_is_private or step.is_output):
            self.feed.text_reset()
        for reply in self.turn.replies.of(step):
            self.feed.reply(reply)

    async def _reply(self, request: ModelRequest) -> ModelReply | None:
        """Return the model's reply, or None if the call was interrupted."""
        inbox, to_feed = self.inbox, TextToFeed(self.feed)
        listener = MergedText(to_feed)

        def interrupted() -> object:
            steered = inbox.steers and self.turn.takes_steers and not to_feed.has_started
            return steered or self._must_stop()

        reply = None
        try:
            async with inbox.interrupt_if(interrupted):
                reply = await self.refusals.complete(request, listener)
                listener.flush()
        finally:
            listener.close()
            if reply is None:
                to_feed.reset()
        return reply

    def _must_stop(self) -> bool:
        return bool(self.inbox.cancel or self.inbox.leaving or self._delays_a_person)

    # Tools

    async def _run_calls(self, calls: tuple[PlannedCall, ...]) -> None:
        inbox, outward = self.inbox, calls[0].retention == "outward"
        resumed = {call for call in calls if call.intended}
        new = [call for call in calls if call.retention != "ephemeral" and not call.intended]
        if (new or any(call.answer for call in calls)) and not await self._intend(calls, new):
            return

        def interrupted() -> bool:
            if (inbox.leaving or self._delays_a_person) and all(
                call.repeatable or call.result for call in calls
            ):
                return True
            return inbox.leaving is Leaving.NOW or (inbox.cancel and not outward)

        for call in calls:
            call.started_ms = self._ms()
            self.feed.tool_started(call)
        builtins = self._local_calls()
        local = [asyncio.create_task(self._run_local(call, builtins)) for call in calls if call.builtin]
        served = ServedCalls(
            self.turn,
            self.pages,
            self.feed,
            self.toolhost,
            self._settle,
            resumed,
            self.claim.failures,
            self.credentials,
            self.files,
            partial(within_room, self.store, self.claim.lease, self.turn, self.timer_room),
            self._stand_in if self.claim.rehearsal else None,
        )
        try:
            async with inbox.interrupt_if(interrupted):
                if remote := [call for call in calls if call.tool]:
                    await served.run(remote)
                for task in local:
                    await task
        finally:
            for task in local:
                task.cancel()
            self.tools_may_be_stale |= served.tools_may_be_stale
            for call in new:
                if call.result is None and call not in served.may_have_started:
                    self._record(Unsent(call.id))  # The call can then still be made later, or be stopped.
        if served.tasks and (inbox.cancel or not inbox.leaving):
            await served.cancel_tasks()
        self.pages.refresh_behind(list(self.turn.pages_read))

    async def _stand_in(self, call: PlannedCall) -> Returned:
        blocks = await self.store.blocks_calling(self.claim.lease, call.asked.name)
        return rehearsal.stand_in(call, self.turn.steps, *blocks)

    async def _intend(self, calls: tuple[PlannedCall, ...], new: list[PlannedCall]) -> bool:
        """Commit the intent of the `new` calls, and return whether all the calls may start."""
        answering = [call for call in calls if call.answer and not call.intended]
        # An answer is checked before its intent too, since a runner that resumes the turn acts on an intent.
        if answering:
            await self.writer.flush()
            if refused := await self._objection(answering):
                self.record_decided(refused)
                return False
        if new:  # A runner that resumes the turn has only this entry to tell it which calls may have run.
            self._record(Intended(tuple(call.id for call in new)))
        await self.writer.flush()
        await self.inbox.up_to_date()
        inbox, may_start, refused = self.inbox, False, None
        held = (
            calls[0].retention == "outward" and not calls[0].by_newt and inbox.steers and self.turn.may_hold
        )
        try:
            if not (inbox.cancel or inbox.leaving or (new and held)):
                refused = await self._objection(answering)
                may_start = refused is None
        finally:
            for call in () if may_start else new:
                self._record(Unsent(call.id))
        if refused:
            self.record_decided(refused)
        if not may_start:
            await self.writer.flush()  # Otherwise the next runner would see the intent, and make the call.
        return may_start

    async def _objection(self, calls: list[PlannedCall]) -> Returned | None:
        for call in calls:
            if refused := await objection(self.store, self.claim, self.turn.opened, call):
                return refused
        return None

    def _local_calls(self) -> LocalCalls:
        return LocalCalls(
            self.turn, self.pages, self.toolhost, self.store, self.claim.lease, self.clock.now(), self.files
        )

    async def _run_local(self, call: PlannedCall, builtins: LocalCalls) -> None:
        self._settle(call, await builtins.run(call))

    def _settle(self, call: PlannedCall, result: Returned) -> None:
        now = self._ms()
        start = now if call.started_ms is None else call.started_ms
        self._record(result := replace(result, start_ms=start, duration_ms=now - start))
        self.feed.tool_finished(call, result)
        self._publish_replies()
        report_call(self.turn, call, result)
        if result.status == "unknown":
            self.pages.workspace.invalidate(EVERY_PAGE)
        if not call.repeatable:
            self.writer.hurry()  # After a crash, a result that was not yet written would be unknown.
