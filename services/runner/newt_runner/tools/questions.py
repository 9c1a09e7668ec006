"""A session's open questions are checked here against the store, where they can expire or be withdrawn."""

from typing import NamedTuple

from msgspec.structs import replace

from newtapi.content import Approver
from newtcore.ports.store import Claim, Store
from newtcore.session.events import Arrival
from newtcore.session.questions import EXPIRY_PREFIX, Question
from newtcore.turn import notes, question_notes
from newtcore.turn.approvals import Approvals
from newtcore.turn.journal import Opened, Returned
from newtcore.turn.step import PlannedCall


class Opening(NamedTuple):
    questions: tuple[Question, ...]
    lines: list[str]  # The turn's context describes the questions in these lines.
    arrivals: tuple[Arrival, ...]


async def at_opening(store: Store, claim: Claim, setting: Approver, compaction: bool) -> Opening:
    known = claim.state.questions
    if compaction or not known:
        return Opening(known, [], () if compaction else claim.arrivals)
    still_open = await store.open_approvals(claim.lease)
    # An answer that version 0.1.0 stored and never used is dropped, so its question is open again.
    approvals = Approvals((replace(q, answers=None) for q in known if q.id in still_open), setting)
    approvals.mark_asked(claim.settled_event)  # The person could see them once the last turn had ended.
    answered = {arrival.event.answer.question for arrival in claim.arrivals if arrival.event.answer}
    unanswered = (question for question in approvals.open if question.id not in answered)
    lines = [question_notes.question_line(q, approvals.approver(q.approver)) for q in unanswered]
    lines += [question_notes.closed_line(question) for question in known if question.id not in still_open]
    # A question that was answered in time has not expired, however late its turn is.
    cancelled_expiries = {EXPIRY_PREFIX + question_id for question_id in answered}
    arrivals = tuple(arrival for arrival in claim.arrivals if arrival.event.id not in cancelled_expiries)
    return Opening(tuple(approvals.open), lines, arrivals)


async def objection(store: Store, claim: Claim, opened: Opened, call: PlannedCall) -> Returned | None:
    """Return a "not run" result if the call's answer to a question no longer holds, or else None."""
    answer = call.answer
    if answer is None or call.replays or opened.format == 1:
        return None
    if all(answer.question.id != question.id for question in opened.state.questions):
        return None  # This turn asked the question, so nobody else knows of it.
    arrival = answer.arrival
    by_person = (
        arrival.inbox_id if arrival and arrival.event.answer and not arrival.event.answer.staff else None
    )
    outcome = await store.take_approval(claim.lease, answer.question.id, arrival is None, by_person)
    return None if outcome == "taken" else notes.not_run(call.id, question_notes.NOT_CARRIED_OUT[outcome])
