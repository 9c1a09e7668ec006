"""`LeasedSession` handles one lease on one session: it opens or recovers the turn, runs it, and releases."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from random import Random

from msgspec.structs import replace

from newt_runner.clock import Clock, new_turn_id
from newt_runner.concluding import conclude, with_timers
from newt_runner.context.contexts import Contexts
from newt_runner.context.pages import Pages
from newt_runner.files.converter import Converter
from newt_runner.files.reading import SessionFiles
from newt_runner.frames import Feed
from newt_runner.inbox import Inbox
from newt_runner.loop import run_turn
from newt_runner.model.asking import ModelCalls
from newt_runner.model.meter import Meter
from newt_runner.opening import compacts_first, first_entry
from newt_runner.running_turn import HandOver, RunningTurn
from newt_runner.telemetry import LeaseReport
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
from newtcore.storage import Unreadable
from newtcore.turn import ending
from newtcore.turn.abandoned import with_calls_listed
from newtcore.turn.actions import Fail
from newtcore.turn.journal import Opened, ServersLeftOut, Steered
from newtcore.turn.machine import Turn
from newtinfra.settings import Settings

log = logging.getLogger(__name__)

_FIRST_WAIT_SECONDS = 2
_JITTER = 0.1
_STUCK_AFTER = 3  # After this many failures in a row, a turn asks the app again for its model and servers.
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
        self._running: RunningTurn | None = None
        self._model: ModelCalls | None = None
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
                self._report.end(self._running.turn if self._running else None, released)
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
            if self._running:
                self._running.pages.close()
                if self._running.tools_may_be_stale:
                    self._contexts.forget(self._running.turn.prefix.bootstrap.version)
                if self._model and (refused := self._model.refusals.refused_servers):
                    self._contexts.note_refused_servers(self._running.turn.prefix, refused)
        self._release = release
        self._writer.release(release)

    async def _work(self) -> Release:
        claim = self.claim
        if self._opened:
            stuck = claim.failures >= _STUCK_AFTER and not claim.cancel
            resumed = await self._with_present_model(self._opened) if stuck else self._opened
            running = self._recover(await self._contexts.recall(resumed.prefix, stuck), resumed)
            if not (running.turn.steps or claim.cancel) and timer_rules.late(
                running.turn.arrivals, claim.now
            ):
                # The model never answered, so the turn can start over without what has expired meanwhile.
                return ending.conclude(running.turn, ending.START_OVER, claim.now, webhook=False)
        elif not claim.cancel and (expired := timer_rules.late(claim.arrivals, claim.now)):
            return self._drop(expired)
        elif not claim.arrivals and claim.compaction != "due":
            return Release()
        elif opened := await self._open():
            running = opened
        else:
            return Release(compaction="none")
        self._model = ModelCalls(running)
        failure = _CRASHED if claim.deaths >= FATAL_DEATHS else await run_turn(running, self._model)
        repeats = any(new and new.cron for result in asked_timers(running.turn) for new in result.values())
        upcoming = await self._deps.store.timers(claim.lease) if repeats else ()
        release = conclude(running, self._meter, failure)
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

    def _recover(self, prefix: Prefix, opened: Opened) -> RunningTurn:
        turn = Turn(self.claim.app_key, prefix, self.claim.history, opened, tenant=self.claim.tenant)
        for entry in self.claim.journal[1:]:
            turn.apply(entry)
        if self._agent.live_stream:
            self._feed.text_reset()
        self.inbox.refresh()
        return self._start(turn, None)

    async def _open(self) -> RunningTurn | None:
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
        elif not (compaction := compacts_first(claim, prefix)) and not claim.arrivals:
            return None

        deps = self._deps
        opened = await first_entry(
            deps.store, deps.settings, claim, self._turn_id, prefix, context, compaction
        )
        turn = Turn(claim.app_key, prefix, claim.history, opened, tenant=claim.tenant)
        if prefix.bootstrap.version:  # A blank prefix is not stored, so nothing may refer to it.
            self._writer.entry(opened)
        if refused := self._contexts.refused_servers(turn.prefix):
            turn.apply(left_out := ServersLeftOut(refused))
            self._writer.entry(left_out)
        self._feed.turn_started(turn)
        running = self._start(turn, context.pages, context.credentials)
        if context.pages is None:
            running.pages.load_lazily()
        return running

    def _start(
        self, turn: Turn, pages: tuple[Page, ...] | None, tokens: dict[str, str] | None = None
    ) -> RunningTurn:
        if not (turn.opened.compaction or turn.output.own):
            self.inbox.follow(turn.arrivals)
        deps, claim, source = self._deps, self.claim, self._contexts.source
        ask_app = partial(source.turn, claim.app_key, claim.tenant, claim.state.parent)
        self._running = RunningTurn(
            turn=turn,
            pages=Pages(source.fetcher(claim.app_key, claim.tenant), pages),
            inbox=self.inbox,
            writer=self._writer,
            feed=self._feed,
            clock=self._clock,
            files=SessionFiles(deps.converter, self._meter, deps.settings, claim.lease.session_id, turn),
            toolhost=deps.toolhost,
            store=deps.store,
            credentials=Credentials(ask_app, tokens or {}),
            timer_room=deps.settings.limits.pending_events,
            agent=self._agent,
            claim=claim,
        )
        return self._running

    def _abandon(self) -> Release:
        """End a turn that cannot even be replayed, so that the session's later events can run."""
        claim = self.claim
        journaled = [entry.arrivals for entry in claim.journal if isinstance(entry, Opened | Steered)]
        arrivals = tuple(chain(claim.arrivals, *journaled))
        opened = Opened(self._turn_id, claim.now, b"", arrivals, claim.state, compaction=not arrivals)
        turn = Turn(claim.app_key, blank_prefix(claim.agent), History(), opened, tenant=claim.tenant)
        running = self._start(turn, ())
        release = conclude(running, self._meter, _CRASHED)
        assert release.commit is not None
        release = replace(release, commit=with_calls_listed(release.commit, claim.journal, arrivals))
        return with_timers(running, release, arrivals, claim.journal)

    def _wait(self, failure: Fail) -> Release:
        """Release the session for a later retry. Its events stay pending, and a started turn stays open."""
        claim, running, model = self.claim, self._running, self._model
        if running and running.turn.opened.compaction and failure.code in ("unavailable", "budget"):
            # Nobody waits for a compaction, so it simply fails.
            return conclude(running, self._meter, failure)
        self._report.waits(failure.code)
        arrivals = (
            running.turn.arrivals if running else self._opened.arrivals if self._opened else claim.arrivals
        )
        event_ids = tuple(arrival.event.id for arrival in arrivals)
        self._feed.turn_failed(failure.code, failure.error, True, event_ids, compaction=not arrivals)
        if not (arrivals or running or self._opened):
            return Release(error=failure.error, compaction="failed")
        failures = 0 if model and model.advanced else claim.failures
        seconds = min(_FIRST_WAIT_SECONDS * 2 ** min(failures, 10), LONGEST_WAIT_SECONDS)
        commit = None
        refuses_prefix = model and model.refusals.refuses_prefix
        if running and refuses_prefix and not running.turn.steps and failures >= _STUCK_AFTER:
            # An open turn cannot change the prefix and pinned text that the host refuses. So the turn ends
            # here, and the next one gets them from the app again.
            commit = ending.conclude(running.turn, ending.START_OVER, self._clock.now(), webhook=False).commit
        return Release(
            commit,
            error=failure.error,
            failures=failures + 1,
            wait_seconds=seconds * (1 - _JITTER * self._deps.random.random()),
            seen_event=max([claim.last_event, *(arrival.inbox_id for arrival in arrivals)]),
        )
