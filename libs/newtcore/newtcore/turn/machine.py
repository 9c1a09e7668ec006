"""`Turn` is the state machine of one turn: `apply` tells it what happened, and `next` says what to do.

Its state depends only on the journal's entries. A runner recovers a turn by applying the stored entries and
then running the same loop, so it sends the model the same bytes.
"""

from collections.abc import Iterator
from typing import assert_never

from msgspec.structs import replace

from newtapi.content import Lane, Text
from newtapi.records import Attempt, Usage
from newtcore.builtins.checkpoint import Checkpoint
from newtcore.builtins.end_turn import EndTurn
from newtcore.ports.model import ModelReply
from newtcore.prompt import compaction
from newtcore.prompt.history import History
from newtcore.prompt.layers import Prompt, show, text_of
from newtcore.prompt.messages import Message, Origin, user_text
from newtcore.prompt.passes import far_from_done
from newtcore.prompt.prefix import Prefix
from newtcore.session.events import Arrival
from newtcore.session.questions import Question
from newtcore.session.state import SessionState
from newtcore.turn import notes, output, question_notes
from newtcore.turn.actions import (
    Action,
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
from newtcore.turn.approvals import AcceptedAnswer
from newtcore.turn.journal import (
    Asked,
    Attempted,
    CarriedOut,
    Checked,
    Counted,
    Entry,
    FileRead,
    Intended,
    LeftOut,
    Narrowed,
    Opened,
    Piece,
    Reason,
    Reminded,
    Replied,
    Returned,
    ServersLeftOut,
    Shortened,
    Steered,
    Unsent,
    Withheld,
)
from newtcore.turn.markup import is_written_call
from newtcore.turn.planner import Planner
from newtcore.turn.replies import Replies
from newtcore.turn.step import PlannedCall, Step
from newtcore.turn.view import View

# A turn takes no more events once it holds this much, so that a backlog becomes several ordinary turns.
MAX_EVENTS = 100
MAX_EVENT_BYTES = 200_000

_MAX_HOLDS = 3
_MAX_WRITTEN_CALLS = 3
_RECITE_EVERY = 4
_MIN_COMPACTION_CALLS = 4


ONLY_REASONING = Fail(
    "max_output_tokens", "the model spent its tokens on reasoning, and a larger cap did not help"
)
_NO_OUTPUT = Fail("invalid_output", "the model gave no result that keeps to `output_schema`")
_WRITTEN_CALLS = Fail(
    "call_as_text", "the model keeps writing tool calls as text; check its host's tool parser"
)


def compaction_is_urgent(prefix: Prefix, history: History, state: SessionState) -> bool:
    """Return True if history overflowed or is past twice its budget, so that compaction must come first."""
    if far_from_done(history, state.passes):
        return False
    return state.overflowed or history.tokens > 2 * prefix.bootstrap.history_budget


class Turn:
    def __init__(
        self, session: str, prefix: Prefix, history: History, opened: Opened, tenant: str | None = None
    ) -> None:
        self.session = session
        self.tenant = tenant
        # The store refers to prefixes weakly. This keeps ours alive, so that it can be saved again after a
        # failover.
        self.stored_prefix = prefix
        self.prefix = prefix = opened.choices.applied_to(prefix)
        self.view = View(prefix, history, opened)
        self.files = self.view.files
        self.opened = opened
        self.planner = Planner(session, prefix, self.history, opened)
        self.arrivals: list[Arrival] = []
        self.steps: list[Step] = []
        self.timeline: list[Message | Step] = []  # History is made from these events and steps, in order.
        self.attempts: list[Attempt] = []  # These attempts produced no step.
        self.usage = Usage()
        self.had_effects = False
        # For each shortening of the prompt, this holds the number of steps that the turn had made by then.
        self.shortened_at: set[int] = set()
        # `pages_read` and `skills_loaded` grow only when a step ends, since the model sees no result before
        # that.
        self.pages_read: dict[str, str] = {}
        self.skills_loaded: set[str] = set()

        # This maps each kind of reminder to the value of `_calls_counted` when it was last given.
        self._reminded: dict[Reason, int] = {}
        by_tool = self.stored_prefix.has_reply_tool
        self.replies = Replies(
            prefix, by_tool, opened.compaction, self.arrivals, self.timeline, self._reminded
        )
        self.output = output.Output(opened, self.planner.approvals, self.steps)
        self._said_done = False
        self._holds = 0
        self._may_have_asked = False
        self._answers: list[
            AcceptedAnswer
        ] = []  # These came through the API, and still wait for their calls.
        self._take(opened.arrivals)
        if opened.compaction:
            self.view.add(user_text(compaction.instruction(prefix.bootstrap, prefix.format)))

    @property
    def history(self) -> History:
        return self.view.history

    @property
    def lane(self) -> Lane:
        if self.opened.compaction and compaction_is_urgent(self.prefix, self.history, self.opened.state):
            return "interactive"
        return "interactive" if any(arrival.event.awaited for arrival in self.arrivals) else "background"

    @property
    def takes_steers(self) -> bool:
        if self.opened.compaction or self.output.explained or len(self.arrivals) >= MAX_EVENTS:
            return False
        return sum(len(arrival.event.text.encode()) for arrival in self.arrivals) < MAX_EVENT_BYTES

    @property
    def may_hold(self) -> bool:
        """Return True if a waiting steer may hold an outward call.

        Holds are limited, so that a stream of steers cannot block every reply.
        """
        return self.takes_steers and self._holds < _MAX_HOLDS

    @property
    def calls(self) -> Iterator[PlannedCall]:
        return (call for step in self.steps for call in step.calls.values())

    @property
    def model_steps(self) -> list[Step]:
        return [step for step in self.steps if not step.by_newt]

    @property
    def open_questions(self) -> tuple[Question, ...]:
        waiting = (answer.question for answer in self._answers if self.steps)
        return (*self.planner.approvals.open, *waiting)

    @property
    def has_said_nothing(self) -> bool:
        """Return True if a person waits, and each of the model's answers so far was empty."""
        empty = bool(self.model_steps) and not any(step.calls or step.texts for step in self.model_steps)
        return empty and self.lane == "interactive" and not self.opened.compaction

    @property
    def _calls_counted(self) -> int:
        """Count the model calls, except for steps that are redone because a steer held their outward call."""
        return len(self.model_steps) - self._holds

    def prompt(self) -> Prompt:
        return self.view.prompt()

    # These methods take in what happened.

    def apply(self, entry: Entry) -> None:
        match entry:
            case Returned():
                self._returned(self.steps[-1], entry)
            case Replied():
                self._replied(entry)
            case CarriedOut():
                # The answer's event must now be consumed, so that no retry can send it again.
                self.had_effects = True
                call = self.planner.carry_out(self._answers.pop(0))
                self.steps.append(step := Step(Replied(ModelReply((call.asked,))), [call]))
                self.timeline.append(step)
            case Intended():
                self.had_effects = True
                for call_id in entry.call_ids:
                    self.steps[-1].calls[call_id].intended = True
            case Unsent():
                self.steps[-1].calls[entry.call_id].intended = False
            case FileRead():
                self.view.show_file(entry)
            case Steered():
                self._take(entry.arrivals)
            case Reminded():
                self._reminded[entry.reason] = self._calls_counted
                self.view.add(user_text(entry.text))
                self._said_done = False
                self.output.explained |= entry.reason == "output"
            case Checked():
                self.output.checked = entry
                # The correction quotes the step, so both are one piece: if the host refuses it, both are left
                # out.
                if entry.problem:
                    self.view.add(user_text(output.correction(entry.problem)), Piece("step", len(self.steps)))
                    self._said_done = False
            case Asked():
                self.planner.approvals.mark_asked(entry.last_event)
                self._may_have_asked = False
            case Shortened():
                self.shortened_at.add(len(self.steps))
                self.view.shorten(entry)
            case Narrowed():
                self.view.narrow(entry.room)
            case LeftOut():
                self._leave_out(entry)
            case ServersLeftOut():
                self.view.leave_out_servers(entry.servers)
            case Withheld():
                assert self.opened.state.refused_block is not None
                self._leave_out(LeftOut((Piece("turn", self.opened.state.refused_block),)))
            case Attempted():
                self.attempts += entry.attempts
                self.usage = sum((attempt.usage for attempt in entry.attempts), self.usage)
            case Counted():
                pass
            case Opened():
                raise ValueError("a turn opens only once")
            case _:
                assert_never(entry)

    def _take(self, arrivals: tuple[Arrival, ...]) -> None:
        for arrival in arrivals:
            event = arrival.event
            by, offset = event.answer.by if event.answer else None, self.opened.choices.utc_offset(arrival.at)
            origin = Origin(event.id, arrival.at, event.kind, by, offset, files=event.files)
            message = Message("user", (Text(event.text),), origin)
            self.arrivals.append(arrival)
            self.timeline.append(message)
            shown = replace(show(message), kept=not event.files)
            self.view.add(shown, piece := Piece("event", arrival.inbox_id))
            self.view.add_files(event.files)
            if event.output_schema is not None:
                self.view.add(user_text(output.instruction(event.output_schema)), piece)
            if answer := self.planner.approvals.note_event(arrival):
                self._answers.append(answer)
            elif event.answer and self.opened.format > 1:
                self.view.add(user_text(question_notes.NO_QUESTION))

    def _leave_out(self, entry: LeftOut) -> None:
        self.view.leave_out(entry)
        # A tool must not be told that the model has read what it was never shown.
        for step in (self.steps[piece.id - 1] for piece in entry.pieces if piece.kind == "step"):
            for result in (call.result for call in step.calls.values() if call.result):
                self.skills_loaded -= {result.skill}
                for read in result.reads:
                    self.pages_read.pop(read.path, None)

    def _replied(self, entry: Replied) -> None:
        is_output = self.output.is_expected  # This is read first, because planning may close a question.
        step = Step(entry, self.planner.plan(entry.reply))
        step.is_output = is_output
        step.checksums = self.view.prefix.checksums
        self.steps.append(step)
        self.timeline.append(step)
        self.usage += entry.reply.usage
        self._said_done = not step.calls and not step.only_reasoning
        message = Message("assistant", entry.reply.parts, kept=step.reply_is_kept)
        step.is_written_call = is_written_call(text_of(message), self.prefix.tool_names)
        if step.calls or step.texts:  # Hosts refuse a message that is empty or holds only reasoning.
            self.view.add(message, Piece("step", len(self.steps)))

    def _returned(self, step: Step, result: Returned) -> None:
        call, approvals = step.calls[result.call_id], self.planner.approvals
        if result.question:
            result = self._asked(step, call, result)
        step.answer(result)
        self._holds += result.status == "held"
        if call.answer and call.reopens and result.status in ("not_run", "held"):
            approvals.reopen(call.answer.question)
        if call.retention == "outward" and result.status in ("ok", "unknown") and not call.by_newt:
            self._may_have_asked = approvals.any_unasked
        if step.has_all_results:
            self._close(step)

    def _asked(self, step: Step, call: PlannedCall, result: Returned) -> Returned:
        """Open the tool's question, and return the result as the model may read it."""
        asked, approvals = result.question, self.planner.approvals
        assert asked is not None and call.tool is not None
        question_id = f"{self.opened.turn[-12:]}-{len(self.steps)}-{list(step.calls).index(call.id)}"
        approver = approvals.approver(call.tool.approval)
        question = Question(
            question_id, call.asked.name, call.arguments, asked.requests, asked.state, approver=approver
        )
        if not approvals.add(question):
            return replace(result, status="error", content=question_notes.TOO_MANY, summary=None)
        return result if self.opened.format == 1 else question_notes.worded_for(approver, result)

    def _close(self, step: Step) -> None:
        piece = Piece("step", len(self.steps))
        if step.by_newt:
            told, quoted = question_notes.outcome(*step.calls.values())
            self.view.add(user_text(told))
            self.view.add(user_text(quoted), piece)
        else:
            # Version 0.1.0 added no note about withdrawn text, and its open turns must keep their prompts.
            public = not (self.replies.text_is_private or step.is_output) and self.prefix.format > 1
            self.view.add(step.results(self.prefix.options.result_chars, public), piece)
            self._said_done = step.closing is not None or (step.ends_turn and not self.opened.compaction)
        for call in step.calls.values():
            assert call.result is not None
            self.view.add_files(call.result.files)
            if call.result.changes_pages:
                self.view.list_page_tools()
            self.pages_read.update((read.path, read.version) for read in call.result.reads)
            if call.result.skill:
                self.skills_loaded.add(call.result.skill)

    # These methods decide what to do next.

    def next(self, steer_waiting: bool) -> Action:
        if self._may_have_asked:
            return MarkAsked()
        if self.steps and (calls := self.steps[-1].unanswered()):
            return self._run(self.steps[-1], calls, steer_waiting)
        if self._answers:
            return Record((CarriedOut(),))
        if self._said_done:
            return self._end(self.steps[-1])
        if sum(step.only_reasoning for step in self.steps[-2:]) == 2:
            return ONLY_REASONING
        if limit := self._limit_reached():
            return _NO_OUTPUT if self.output.checked else limit
        if steer_waiting and self.takes_steers:
            return TakeSteers()
        if waiting := self.files.waiting:
            return ReadFile(waiting[0])
        if reminded := self._due_reminder():
            return Record((reminded,))
        bootstrap = self.prefix.bootstrap
        if self.steps and self.steps[-1].only_reasoning:
            return AskModel(self.steps[-1].replied.effort, more_room=True)
        return AskModel(bootstrap.effort if self.model_steps else bootstrap.first_call_effort)

    def _run(self, step: Step, calls: list[PlannedCall], steer_waiting: bool) -> Action:
        if decided := tuple(result for call in calls if (result := _known_result(call))):
            return Record(decided)
        if together := tuple(call for call in calls if call.retention != "outward"):
            return RunCalls(together)
        # A reply goes last, since it may describe the effects of the other calls.
        call = min(calls, key=lambda each: each.is_reply)
        # A call with an intent may have started, so it is never held or skipped: only a repeat gives its
        # result.
        if not call.intended:
            if step.went_wrong:
                return Record((notes.not_run(call.id, "another call of this step failed or was not run"),))
            if steer_waiting and self.may_hold and not call.by_newt:
                return Record((notes.held(call.id),))
        return RunCalls((call,))

    def _end(self, step: Step) -> Action:
        reason: Reason | None
        if self.opened.compaction:
            if step.closing:
                return Finish()
            reason = "checkpoint"
        elif step.is_output and self.output.due:
            return Finish() if self.output.is_given else CheckOutput()
        elif step.is_written_call and not step.calls:
            if sum(each.is_written_call for each in self.steps) >= _MAX_WRITTEN_CALLS:
                return _WRITTEN_CALLS
            return self._limit_reached() or Record((notes.reminder("markup"),))
        else:
            reason = self._unreported() if self.opened.state.parent else self.replies.reminder(step)
        if reason and reason not in self._reminded and not self._limit_reached():
            return Record((notes.reminder(reason),))
        if self.opened.compaction:
            return Fail("no_checkpoint", "the model did not write a checkpoint")
        # The person has had their answer. The typed result that an earlier event asked for is still missing.
        if due := self.output.due:
            reminder = Reminded("output", output.instruction(due.schema))
            return _NO_OUTPUT if self._limit_reached() else Record((reminder,))
        return Finish()

    def _unreported(self) -> Reason | None:
        """Return the reason for a reminder if a child session has written no result for its parent."""
        said = any(step.texts and not step.taken_back for step in self.steps)
        return None if said or self.output.due or self.planner.approvals.open else "report"

    def _limit_reached(self) -> Fail | None:
        bootstrap = self.prefix.bootstrap
        if self._calls_counted > self._reminded.get("tokens", self._calls_counted):
            return Fail("max_turn_tokens", f"the turn went past its {bootstrap.max_turn_tokens} tokens")
        allowed = max(bootstrap.max_model_calls, _MIN_COMPACTION_CALLS * self.opened.compaction)
        if self._calls_counted >= allowed:
            return Fail("max_model_calls", f"the turn used all {allowed} of its model calls without ending")
        return None

    def _due_reminder(self) -> Reminded | None:
        if self.opened.compaction:
            return None
        if self.opened.state.parent and not self.output.explained and (due := self.output.due):
            # A child session has no person to answer first, so ask for the result at once.
            return Reminded("output", output.instruction(due.schema))
        bootstrap, made = self.prefix.bootstrap, self._calls_counted
        # Failed attempts do not count, so that an outage cannot use up the turn's tokens.
        usages = (step.replied.reply.usage for step in self.steps)
        used = (
            sum(each.input_tokens + each.output_tokens for each in usages) if bootstrap.max_turn_tokens else 0
        )
        if bootstrap.max_turn_tokens is not None and used > bootstrap.max_turn_tokens:
            return None if "tokens" in self._reminded else notes.reminder("tokens")
        if bootstrap.recite and made % _RECITE_EVERY == 0 and made > self._reminded.get("goal", 0):
            return notes.goal(self.arrivals)
        return None


def _known_result(call: PlannedCall) -> Returned | None:
    """Return the result of a call that needs no I/O or must not run, and None for any other call."""
    if call.duplicates:
        return call.duplicates.result and notes.duplicate(call.id, call.duplicates.result)
    if call.refusal is not None:
        return notes.not_run(call.id, call.refusal)
    if call.intended and not call.repeatable:
        return notes.unknown(call.id, "newt was interrupted while the call ran")
    match call.builtin:
        case EndTurn() | Checkpoint():
            return Returned(call.id, "ok", "Noted. This takes effect unless another call of the step fails.")
        case _:
            return None
