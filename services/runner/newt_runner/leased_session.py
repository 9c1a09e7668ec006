"""`LeasedSession` handles one lease on one session: it opens or recovers the turn, runs it, and releases."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from random import Random

from msgspec.structs import replace

from newt_runner.clock import Clock, new_turn_id
from newt_runner.context.choices import known_tools
from newt_runner.context.contexts import Contexts
from newt_runner.context.pages import Pages
from newt_runner.files.converter import Converter
from newt_runner.files.reading import SessionFiles
from newt_runner.frames import Feed
from newt_runner.inbox import Inbox
from newt_runner.loop import HandOver, Loop
from newt_runner.model.meter import Meter
from newt_runner.telemetry import LeaseReport
from newt_runner.tools import questions
from newt_runner.tools.credentials import Credentials
from newt_runner.tools.tool_timers import asked_timers
from newt_runner.unreadable import leave_alone
from newt_runner.writer import SessionWriter
from newtapi.context import Page, TurnContext
from newtcore.errors import LeaseLost, OverBudget, Unavailable
from newtcore.ports.live import Bus
from newtcore.ports.model import Models
from newtcore.ports.store import FATAL_DEATHS, LONGEST_WAIT_SECONDS, Claim, Release, Store, Write, WriteResult
from newtcore.ports.tools import Toolhost
from newtcore.prompt.history import History
from newtcore.prompt.prefix import Prefix, blank_prefix
from newtcore.session import timers as timer_rules
from newtcore.session.events import Arrival
from newtcore.session.questions import stricter
from newtcore.storage import Unreadable
from newtcore.turn import ending, notes
from newtcore.turn.abandoned import with_calls_listed
from newtcore.turn.actions import Fail
from newtcore.turn.choices import Choices
from newtcore.turn.journal import Entry, Opened, Returned, ServersLeftOut, Steered
from newtcore.turn.machine import Turn, compaction_is_urgent
from newtcore.workspace.presence import has_workspace
from newtinfra.settings import Settings

log = logging.getLogger(__name__)

_FIRST_WAIT_SECONDS = 2
_JITTER = 0.1
_STUCK_AFTER = 3  # After this many failures in a row, a turn stops relying on the app's earlier choices.
_BUG = Fail("internal", "newt met an error of its own; see its log")
_CRASHED = Fail("crashed", f"{FATAL_DEATHS} runners in a row died without advancing the turn")


@dataclass(frozen=True)
class Dependencies:
    """All of a runner's sessions share these."""

    settings: Settings
    store: Store
    bus: Bus
    models: Models
    toolhost: Toolhost
    contexts: Mapping[str, Contexts]
    random: Random
    converter: Converter


class LeasedSession:
    def __init__(self, deps: Dependencies, claim: Claim) -> None:
        self.claim = claim
        self.inbox = Inbox(deps.store, claim)
        self.lost_to_outage = False  # The lease was lost because the store failed.
        self.left_due = False  # The session had more to do when it was released.
        self._deps = deps
        self._agent = deps.settings.agents[claim.agent]
        self._contexts = deps.contexts[claim.agent]
        self._writer = SessionWriter(deps.store, deps.bus, claim)
        self._meter = Meter(deps.models, deps.settings, deps.store, claim, self._writer, deps.random)
        self._clock = Clock(claim.now)
        self._opened = opened if claim.journal and isinstance(opened := claim.journal[0], Opened) else None
        self._turn_id = self._opened.turn if self._opened else new_turn_id(claim.now, deps.random)
        self._feed = Feed(self._writer, self._clock, f"{claim.agent}/{claim.key}", self._turn_id)
        self._report = LeaseReport(claim, self._turn_id)
        self._loop: Loop | None = None
        self._release: Release | None = None

    async def run(self, claimed_at: float, advanced: Callable[[Write], None]) -> Release | None:
        """Run the session's turn. Return how the lease was given back, or None if it was lost."""
        lease_seconds, released = self._deps.settings.runner.lease_seconds, None

        def on_written(write: Write, result: WriteResult) -> None:
            self.inbox.check_for_changes(result)
            if write.entries:
                advanced(write)

        with self._report.begin():
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._work_and_release(tasks.create_task(self.inbox.run())))
                    await self._writer.run(claimed_at, lease_seconds, on_written)
                    released, self.left_due = self._release, self._writer.left_due
            except* (LeaseLost, TimeoutError):
                self.lost_to_outage = self._writer.store_is_to_blame()
                failure = self._writer.failure
                why = f", because its write failed ({failure.unquoted})" if failure else ""
                log.warning("lost the lease%s; its next owner resumes the turn", why)
            finally:
                self._report.end(self._loop.turn if self._loop else None, released)
        return released

    async def _work_and_release(self, reading: asyncio.Task[None]) -> None:
        try:
            release = await self._work()
        except HandOver:
            why = self.inbox.unreadable
            release = leave_alone(self.claim, why) if why else Release(failures=self.claim.failures)
        except Unreadable as error:
            release = leave_alone(self.claim, str(error))
        except OverBudget as error:
            log.debug("%s; the turn must wait", error)
            release = self._wait(Fail("budget", str(error)))
            seconds = min(release.wait_seconds, error.seconds_left)
            release = replace(release, wait_seconds=seconds, over_budget=True)
        except Unavailable as error:
            log.warning("%s; the turn must wait", error.unquoted)
            release = self._wait(Fail("unavailable", str(error)))
        except Exception as error:
            log.exception("%s in the turn", type(error).__name__)
            release = (
                self._abandon() if self.claim.deaths >= FATAL_DEATHS else replace(self._wait(_BUG), died=True)
            )
        finally:
            reading.cancel()
            if self._loop:
                self._loop.pages.close()
                if self._loop.tools_may_be_stale:
                    self._contexts.forget(self._loop.turn.prefix.bootstrap.version)
                if refused := self._loop.refusals.refused_servers:
                    self._contexts.note_refused_servers(self._loop.turn.prefix, refused)
        self._release = release
        self._writer.release(release)

    async def _work(self) -> Release:
        claim = self.claim
        if self._opened:
            stuck = claim.failures >= _STUCK_AFTER and not claim.cancel
            resumed = await self._with_present_model(self._opened) if stuck else self._opened
            loop = self._recover(await self._contexts.recall(resumed.prefix, stuck), resumed)
            if not (loop.turn.steps or claim.cancel) and timer_rules.late(loop.turn.arrivals, claim.now):
                # The model never answered, so the turn can start over without what has expired meanwhile.
                return ending.conclude(loop.turn, ending.START_OVER, claim.now, webhook=False)
        elif not claim.cancel and (expired := timer_rules.late(claim.arrivals, claim.now)):
            return self._drop(expired)
        elif not claim.arrivals and claim.compaction != "due":
            return Release()
        elif opened := await self._open():
            loop = opened
        else:
            return Release(compaction="none")
        failure = _CRASHED if claim.deaths >= FATAL_DEATHS else await loop.run()
        repeats = any(new and new.cron for result in asked_timers(loop.turn) for new in result.values())
        upcoming = await self._deps.store.timers(claim.lease) if repeats else ()
        release = self._conclude(loop, failure)
        return replace(
            release, timers=tuple(timer_rules.keeping_due(release.timers, upcoming, self._clock.now()))
        )

    def _drop(self, expired: list[Arrival]) -> Release:
        """Drop timer events that have expired. Other events get their turn at the next claim."""
        for arrival in expired:
            self._feed.timer_expired(arrival)
        log.warning("dropped %d expired occurrences of timers", len(expired))
        return Release(
            failures=self.claim.failures,
            timers=timer_rules.after_expiry(expired, self.claim.now),
            expired=tuple(arrival.inbox_id for arrival in expired),
        )

    async def _with_present_model(self, opened: Opened) -> Opened:
        """Ask the app again which model a failing turn should use, since the first may be gone for good."""
        if opened.choices.model is not None and self.claim.model is None:
            with suppress(Unavailable):
                context = await self._contexts.ask(
                    self.claim.app_key, self.claim.tenant, self.claim.state.parent
                )
                return replace(opened, choices=replace(opened.choices, model=context.model))
        return opened

    def _recover(self, prefix: Prefix, opened: Opened) -> Loop:
        turn = Turn(self.claim.app_key, prefix, self.claim.history, opened, tenant=self.claim.tenant)
        for entry in self.claim.journal[1:]:
            turn.apply(entry)
        if self._agent.live_stream:
            self._feed.text_reset()
        self.inbox.refresh()
        return self._start(turn, None)

    async def _open(self) -> Loop | None:
        """Open a turn, or return None if only a compaction was due, and it is no longer needed."""
        claim, inbox = self.claim, self.inbox
        prefix, context = blank_prefix(claim.agent), None
        if not claim.cancel and claim.deaths < FATAL_DEATHS:
            async with inbox.interrupt_if(lambda: inbox.cancel or inbox.leaving):
                prefix, context = await self._contexts.for_turn(
                    claim.app_key, claim.tenant, claim.state.parent
                )
            if inbox.leaving:
                raise HandOver
        if context is None:  # The turn is cancelled or has crashed too often, and is opened only to end it.
            context, compaction = TurnContext("", pages=()), not claim.arrivals
        elif not (compaction := self._compacts_first(prefix)) and not claim.arrivals:
            return None

        asked = await questions.at_opening(self._deps.store, claim, prefix.options.approvals, compaction)
        upcoming = await self._deps.store.timers(claim.lease) if prefix.options.timers else ()
        timers = [each for each in upcoming if each.event.by_agent]
        guidance = notes.turn_context(context, claim.arrivals, asked.lines, timers, claim.now)
        opened = Opened(
            turn=self._turn_id,
            at=claim.now,
            prefix=prefix.digest,
            arrivals=asked.arrivals,
            state=replace(claim.state, questions=asked.questions),
            pinned=(context.pinned or "").strip(),
            context="" if compaction else guidance,
            timers=tuple(timer.event.timer_name for timer in timers),
            repeats=timer_rules.daily_firings(timer.event for timer in timers),
            compaction=compaction,
            choices=Choices(
                known_tools(context, prefix),
                claim.model or context.model,
                context.timezone,
                has_workspace(context, prefix, claim.state, claim.history),
                compaction or not claim.history.far_from_compaction(prefix.bootstrap.history_budget),
            ),
        )
        turn = Turn(claim.app_key, prefix, claim.history, opened, tenant=claim.tenant)
        if prefix.bootstrap.version:  # A blank prefix is not stored, so nothing may refer to it.
            self._writer.entry(opened)
        if refused := self._contexts.refused_servers(turn.prefix):
            turn.apply(left_out := ServersLeftOut(refused))
            self._writer.entry(left_out)
        self._feed.turn_started(turn)
        loop = self._start(turn, context.pages, context.credentials)
        if context.pages is None:
            loop.pages.load_lazily()
        return loop

    def _compacts_first(self, prefix: Prefix) -> bool:
        claim = self.claim
        if claim.compaction != "due":
            return False
        if compaction_is_urgent(prefix, claim.history, claim.state):
            return True
        someone_waits = any(arrival.event.awaited for arrival in claim.arrivals)
        needed = claim.history.tokens > prefix.bootstrap.history_budget or claim.state.passes is not None
        return needed and not someone_waits

    def _start(
        self, turn: Turn, pages: tuple[Page, ...] | None, tokens: dict[str, str] | None = None
    ) -> Loop:
        if not (turn.opened.compaction or turn.output.own):
            self.inbox.follow(turn.arrivals)
        self._loop = Loop(
            turn=turn,
            pages=Pages(self._contexts.source.fetcher(self.claim.app_key, self.claim.tenant), pages),
            inbox=self.inbox,
            writer=self._writer,
            feed=self._feed,
            clock=self._clock,
            files=SessionFiles(
                self._deps.converter,
                self._meter,
                self._deps.settings,
                self.claim.lease.session_id,
                turn,
            ),
            toolhost=self._deps.toolhost,
            store=self._deps.store,
            credentials=Credentials(
                partial(
                    self._contexts.source.turn,
                    self.claim.app_key,
                    self.claim.tenant,
                    self.claim.state.parent,
                ),
                tokens or {},
            ),
            timer_room=self._deps.settings.limits.pending_events,
            live_stream=self._agent.live_stream,
            claim=self.claim,
        )
        return self._loop

    def _conclude(self, loop: Loop, failure: Fail | None) -> Release:
        for result in ending.missing_results(loop.turn):
            loop.record_decided(result)
        release = ending.conclude(loop.turn, failure, self._clock.now(), webhook=bool(self._agent.webhook))
        commit = release.commit
        assert commit is not None
        if reservations := self._meter.reservations:
            commit = replace(commit, state=replace(commit.state, counts=reservations.counts_to_keep))
            release = replace(release, commit=commit)
        # Questions are announced only now, because the app can look one up only after the commit.
        answered = {arrival.event.answer.question for arrival in loop.turn.arrivals if arrival.event.answer}
        known = {question.id for question in self.claim.state.questions} - answered
        announced = tuple(
            self._feed.approval_requested(question, stricter(question.approver, self._agent.approvals))
            for question in commit.state.questions
            if question.id not in known
        )
        if commit.state.parent:  # The person follows the parent's feed, and not the child's.
            release = replace(release, commit=replace(commit, announced=announced))
        record = commit.record
        if failure is None:
            log.debug("the turn completed in %d ms", record.duration_ms)
            self._feed.turn_completed(record)
        else:
            log.warning("the turn ended: %s", failure.code)
            will_retry = record.compaction or failure is ending.COMPACT_FIRST
            self._feed.turn_failed(
                failure.code, failure.error, will_retry, record.event_ids, record.compaction
            )
        results = [call.result for call in loop.turn.calls if call.result]
        return self._with_timers(release, loop.turn.arrivals, results)

    def _with_timers(
        self, release: Release, arrivals: Sequence[Arrival], entries: Sequence[Entry]
    ) -> Release:
        """Add to the release the next occurrence of each timer that fired, and the tools' timer changes."""
        assert release.commit is not None
        ended = [each for each in arrivals if each.inbox_id in release.commit.consumed + release.commit.dead]
        asked = [entry.timers for entry in entries if isinstance(entry, Returned)]
        return replace(
            release, timers=timer_rules.after_turn(ended, self.claim.now, asked, self._clock.now())
        )

    def _abandon(self) -> Release:
        """End a turn that cannot even be replayed, so that the session's later events can run."""
        claim = self.claim
        journaled = [entry.arrivals for entry in claim.journal if isinstance(entry, Opened | Steered)]
        arrivals = tuple(chain(claim.arrivals, *journaled))
        opened = Opened(self._turn_id, claim.now, b"", arrivals, claim.state, compaction=not arrivals)
        turn = Turn(claim.app_key, blank_prefix(claim.agent), History(), opened, tenant=claim.tenant)
        release = self._conclude(self._start(turn, ()), _CRASHED)
        assert release.commit is not None
        release = replace(release, commit=with_calls_listed(release.commit, claim.journal, arrivals))
        return self._with_timers(release, arrivals, claim.journal)

    def _wait(self, failure: Fail) -> Release:
        """Release the session for a later retry. Its events stay pending, and a started turn stays open."""
        claim, loop = self.claim, self._loop
        if loop and loop.turn.opened.compaction and failure.code in ("unavailable", "budget"):
            return self._conclude(loop, failure)  # Nobody waits for a compaction, so it simply fails.
        self._report.waits(failure.code)
        arrivals = loop.turn.arrivals if loop else self._opened.arrivals if self._opened else claim.arrivals
        event_ids = tuple(arrival.event.id for arrival in arrivals)
        self._feed.turn_failed(failure.code, failure.error, True, event_ids, compaction=not arrivals)
        if not (arrivals or loop or self._opened):
            return Release(error=failure.error, compaction="failed")
        failures = 0 if loop and loop.advanced else claim.failures
        seconds = min(_FIRST_WAIT_SECONDS * 2 ** min(failures, 10), LONGEST_WAIT_SECONDS)
        commit = None
        if loop and loop.refusals.refuses_prefix and not loop.turn.steps and failures >= _STUCK_AFTER:
            # An open turn keeps its prefix and pinned text. It ends here, so that the app can correct them.
            commit = ending.conclude(loop.turn, ending.START_OVER, self._clock.now(), webhook=False).commit
        return Release(
            commit,
            error=failure.error,
            failures=failures + 1,
            wait_seconds=seconds * (1 - _JITTER * self._deps.random.random()),
            seen_event=max([claim.last_event, *(arrival.inbox_id for arrival in arrivals)]),
        )
