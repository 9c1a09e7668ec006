"""When a turn ends, the runner adds frames and timers to the commit that `newtcore.turn.ending` builds."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from newt_runner.model.meter import Meter
from newt_runner.running_turn import RunningTurn
from newtcore.ports.store import Release
from newtcore.session import timers as timer_rules
from newtcore.session.events import Arrival
from newtcore.session.questions import stricter
from newtcore.turn import ending
from newtcore.turn.actions import Fail
from newtcore.turn.journal import Entry, Returned

log = logging.getLogger(__name__)


def conclude(running: RunningTurn, meter: Meter, failure: Fail | None) -> Release:
    """Return the release that commits the turn, and put the turn's last frames on the feed."""
    for result in ending.missing_results(running.turn):
        running.record_decided(result)
    release = ending.conclude(running.turn, failure, running.clock.now(), webhook=bool(running.agent.webhook))
    commit = release.commit
    assert commit is not None
    if reservations := meter.reservations:
        commit = replace(commit, state=replace(commit.state, counts=reservations.counts_to_keep))
        release = replace(release, commit=commit)
    # Questions are announced only now, because the app can look one up only after the commit.
    answered = {arrival.event.answer.question for arrival in running.turn.arrivals if arrival.event.answer}
    known = {question.id for question in running.claim.state.questions} - answered
    announced = tuple(
        running.feed.approval_requested(question, stricter(question.approver, running.agent.approvals))
        for question in commit.state.questions
        if question.id not in known
    )
    if commit.state.parent:  # The person follows the parent's feed, and not the child's.
        release = replace(release, commit=replace(commit, announced=announced))
    record = commit.record
    if failure is None:
        log.debug("the turn completed in %d ms", record.duration_ms)
        running.feed.turn_completed(record)
    else:
        log.warning("the turn ended: %s", failure.code)
        will_retry = record.compaction or failure is ending.COMPACT_FIRST
        running.feed.turn_failed(failure.code, failure.error, will_retry, record.event_ids, record.compaction)
    results = [call.result for call in running.turn.calls if call.result]
    return with_timers(running, release, running.turn.arrivals, results)


def with_timers(
    running: RunningTurn, release: Release, arrivals: Sequence[Arrival], entries: Sequence[Entry]
) -> Release:
    """Add to the release the next occurrence of each timer that fired, and the tools' timer changes."""
    assert release.commit is not None
    ended = [each for each in arrivals if each.inbox_id in release.commit.consumed + release.commit.dead]
    asked = [entry.timers for entry in entries if isinstance(entry, Returned)]
    return replace(
        release, timers=timer_rules.after_turn(ended, running.claim.now, asked, running.clock.now())
    )
