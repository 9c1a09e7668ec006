"""This module works out what is stored when a turn completes, fails or is cancelled."""

from datetime import datetime, timedelta

from msgspec import UNSET
from msgspec.structs import replace

from newtapi.content import ReplyText
from newtapi.records import Attempt, EventRef, Outcome, ToolCallRecord, TurnRecord, Usage, WebhookBody
from newtcore.builtins.checkpoint import Checkpoint
from newtcore.builtins.schedule import timers_set_lately
from newtcore.builtins.unschedule import timer_changes
from newtcore.codec import estimate_tokens
from newtcore.ports.store import Commit, NewQuestion, Release
from newtcore.prompt.history import checksum
from newtcore.prompt.layers import write_block
from newtcore.prompt.messages import Message
from newtcore.session.events import Arrival, Event
from newtcore.session.pace import pauses
from newtcore.turn import notes, output, question_notes
from newtcore.turn.actions import Fail
from newtcore.turn.cache_misses import explain
from newtcore.turn.files import with_markers
from newtcore.turn.jobs import with_jobs
from newtcore.turn.journal import Returned
from newtcore.turn.machine import Turn
from newtcore.turn.step import Step

REJECTED = "model_rejected"
CANCELLED = Fail("cancelled", "the turn was cancelled")
INTERRUPTED = Fail("interrupted", "the compaction gave way to an interactive event")
COMPACT_FIRST = Fail("context_overflow", "the prompt does not fit the model; history will be compacted first")
START_OVER = Fail("unavailable", "the model's host refuses the turn's prefix; the turn starts over")


def missing_results(turn: Turn) -> list[Returned]:
    """Return a result for each call that has none, since hosts refuse a history with a call left open."""
    return [
        notes.unknown(call.id, "the turn ended while the call ran")
        if call.intended
        else notes.not_run(call.id, "the turn ended first")
        for call in (turn.steps[-1].unanswered() if turn.steps else ())
    ]


def conclude(turn: Turn, failure: Fail | None, now: datetime, webhook: bool) -> Release:
    """Return the write that ends the turn. Every call must have its result by now."""
    outcome: Outcome = "completed" if failure is None else "cancelled" if failure is CANCELLED else "failed"
    timeline, dead = _kept_and_dead(turn, failure)
    consumed = turn.arrivals[: sum(isinstance(item, Message) for item in timeline or ())]
    ended = [*consumed, *dead] or turn.arrivals
    model_calls, last_call = explain(turn)
    replies = turn.replies.all()
    record = TurnRecord(
        turn.opened.turn,
        outcome,
        turn.opened.compaction,
        turn.opened.at,
        (now - turn.opened.at) // timedelta(milliseconds=1),
        tuple(arrival.event.id for arrival in ended),
        turn.usage,
        model_calls,
        _tool_calls(turn),
        failure.code if failure else None,
        failure.error if failure else None,
        _attempts(turn),
        replied=bool(replies),
        output=turn.output.value if failure is None else None,
        output_for=pending.event if (pending := turn.output.due) and (consumed or dead) else None,
        output_schema=turn.output.own.schema if turn.output.own else None,
    )
    state = replace(
        turn.opened.state,
        last_call=last_call,
        has_workspace=turn.view.lists_page_tools,
        has_media=turn.view.has_media,
        pauses=pauses(turn.opened.state, turn.opened.at),
        overflowed=failure is COMPACT_FIRST,
        withheld=turn.view.withheld_for_good,
        refused_block=None,
    )
    commit = Commit(record, state, consumed=_inbox_ids(consumed), dead=_inbox_ids(dead))
    if failure is COMPACT_FIRST:
        return Release(commit, compaction="due")
    if failure is START_OVER:
        return Release(commit)
    if timeline is not None:
        commit = _with_history(commit, turn, timeline, now)

    error = failure.error if failure and failure not in (CANCELLED, INTERRUPTED) else None

    if turn.opened.compaction:
        if failure is None:
            commit = _with_checkpoint(commit, turn)
            return Release(commit, compaction="due" if commit.state.passes else "none")
        return Release(commit, error, compaction="same" if failure is INTERRUPTED else "failed")
    commit = with_jobs(commit, turn, now)
    if webhook:
        commit = replace(commit, webhook=_webhook(turn, record, ended, replies))
    tokens = turn.history.tokens + estimate_tokens(len(commit.block or b""))
    due = tokens > turn.prefix.bootstrap.history_budget or state.passes
    return Release(commit, error, compaction="due" if due else "none")


def _kept_and_dead(turn: Turn, failure: Fail | None) -> tuple[list[Message | Step] | None, list[Arrival]]:
    """Return what history keeps of the turn, and the events that fail for good. Other events stay pending."""
    if failure in (COMPACT_FIRST, START_OVER):
        return None, []
    if failure in (None, CANCELLED):
        return turn.timeline, []
    assert failure is not None
    # Once a call may have had an effect, the events are consumed, since running them again could repeat it.
    if failure.event is None:
        return (turn.timeline, []) if turn.had_effects else (None, turn.arrivals)
    # Only the event at fault fails. Other events that the model has not acted on get a new turn.
    timeline = turn.timeline[: turn.timeline.index(turn.steps[-1]) + 1] if turn.had_effects else None
    unanswered = turn.arrivals[sum(isinstance(item, Message) for item in timeline or ()) :]
    return timeline, [arrival for arrival in unanswered if arrival.inbox_id == failure.event]


def _inbox_ids(arrivals: list[Arrival]) -> tuple[int, ...]:
    return tuple(arrival.inbox_id for arrival in arrivals)


def usage_summary(usage: Usage) -> dict[str, int]:
    return {
        "input_tokens": usage.input_tokens,
        "cached_tokens": usage.cached_tokens,
        "output_tokens": usage.output_tokens,
    }


def _with_history(commit: Commit, turn: Turn, timeline: list[Message | Step], now: datetime) -> Commit:
    messages: list[Message] = []
    for item in timeline:
        messages += (
            [with_markers(item, turn.files.transcripts)]
            if isinstance(item, Message)
            else turn.replies.kept(item)
        )
    timers, unscheduled = timer_changes(turn)
    pending = commit.state.pending_outputs if turn.opened.compaction else turn.output.still_pending()
    state = replace(
        commit.state,
        questions=turn.open_questions,
        pending_outputs=pending,
        timers_set=(*timers_set_lately(turn, now), *[now] * len(timers)),
    )
    asked, expiries = _new_questions(turn, now)
    follow_up = [] if turn.opened.compaction else output.follow_up(pending, turn.opened.turn, now)
    return replace(
        commit,
        state=state,
        block=write_block(messages) if messages else None,
        entries=len(messages),
        timers=(*(timer for timer in timers if timer.id not in unscheduled), *expiries, *follow_up),
        questions=tuple(q.id for q in state.questions)
        if state.questions != turn.opened.state.questions
        else None,
        asked=tuple(asked),
        unscheduled=unscheduled,
    )


def _new_questions(turn: Turn, now: datetime) -> tuple[list[NewQuestion], list[Event]]:
    """Return the questions that the turn has opened, and the timers that make them expire."""
    asked, expiries = [], []
    for question in turn.open_questions:
        if all(question.id != earlier.id for earlier in turn.opened.state.questions):
            end = now + timedelta(seconds=turn.prefix.tools[question.tool].approval_seconds)
            asked.append(NewQuestion(question.id, question.approver, end))
            expiries.append(question_notes.expiry(question, end))
    return asked, expiries


def _with_checkpoint(commit: Commit, turn: Turn) -> Commit:
    checkpoint = turn.steps[-1].closing
    assert isinstance(checkpoint, Checkpoint)
    history, shown = turn.history, turn.view.current_pass
    following = shown.following if shown else None
    # Live history keeps every turn that the compaction's prompt left out.
    kept = len(history.blocks) - shown.replaced if shown else 0
    if following is None:
        # Keep at most a quarter of the budget, or of history if that is smaller: history can overflow the
        # model's window while it is still within the budget.
        room = min(turn.prefix.bootstrap.history_budget, history.tokens) // 4
        kept = max(kept, history.newest_within(room))
    live = {checksum(block) for block in history.blocks[len(history.blocks) - kept :]}
    state = replace(
        commit.state,
        passes=following,
        overflowed=turn.opened.state.overflowed and following is not None,
        withheld=tuple(block for block in commit.state.withheld if block in live),
    )
    block = commit.block or write_block(())
    return replace(commit, state=state, block=block, checkpoint=checkpoint, kept_blocks=kept)


def _attempts(turn: Turn) -> tuple[Attempt, ...]:
    steps = (
        Attempt(each.start_ms, each.duration_ms, each.reply.route, each.reply.model, "ok", each.reply.usage)
        for each in (step.replied for step in turn.model_steps)
    )
    # The sort is stable, so a failure stays ahead of a success that started in the same millisecond.
    return tuple(sorted((*turn.attempts, *steps), key=lambda attempt: attempt.start_ms))


def _tool_calls(turn: Turn) -> tuple[ToolCallRecord, ...]:
    return tuple(
        ToolCallRecord(call.result.start_ms, call.result.duration_ms, call.asked.name, call.result.status)
        for step in turn.steps
        for call in step.calls.values()
        if call.result
    )


def _webhook(
    turn: Turn, record: TurnRecord, arrivals: list[Arrival], replies: tuple[ReplyText, ...]
) -> WebhookBody:
    # A reply tool has sent its replies already, and an app that forwards `reply` would send them twice.
    unsent = () if turn.prefix.has_reply_tool else replies
    return WebhookBody(
        turn.prefix.agent,
        turn.session,
        record.turn,
        record.outcome,
        tuple(EventRef(arrival.event.id, arrival.event.meta) for arrival in arrivals),
        "\n\n".join(reply.text for reply in unsent) or None,
        usage_summary(turn.usage),
        replies,
        replied=bool(replies),
        tenant=turn.tenant or UNSET,
        output=record.output if record.output_for else UNSET,
        output_for=record.output_for or UNSET,
        parent=turn.opened.state.parent or UNSET,
    )
