"""A turn whose journal cannot be replayed is abandoned. This module says what history keeps of it."""

from collections.abc import Sequence

from msgspec.structs import replace

from newtapi.content import Text, ToolCall
from newtcore.ports.store import Commit
from newtcore.prompt.layers import write_block
from newtcore.prompt.messages import Message, Origin, user_text
from newtcore.session.events import Arrival
from newtcore.turn.journal import Entry, Intended, Replied, Returned
from newtcore.turn.planner import answer_call_id

_OUTCOMES = {"ok": "done", "error": "failed", "not_run": "not run", "held": "not run", "question": "not run"}


def with_calls_listed(commit: Commit, journal: Sequence[Entry], arrivals: Sequence[Arrival]) -> Commit:
    """If a call may have had an effect, list the calls in history and consume the turn's events.

    Otherwise the events would be marked dead, and retrying them would repeat the effect.
    """
    questions = {question.id: question for question in commit.state.questions}
    answers = (each.event.answer.question for each in arrivals if each.event.answer)
    asked: dict[str, ToolCall] = {}
    for number, question in enumerate(questions[each] for each in answers if each in questions):
        call_id = answer_call_id(commit.record.turn, number)
        asked[call_id] = ToolCall(call_id, question.tool, question.arguments)
    outcomes: dict[str, str] = {}
    for entry in journal:
        match entry:
            case Replied():
                asked |= {part.id: part for part in entry.reply.parts if isinstance(part, ToolCall)}
            case Intended():
                outcomes |= dict.fromkeys(entry.call_ids, "outcome unknown")
            case Returned() if entry.call_id in outcomes and entry.status in _OUTCOMES:
                outcomes[entry.call_id] = _OUTCOMES[entry.status]
    if not outcomes:
        return commit
    calls = "; ".join(
        f"{asked[call].name if call in asked else 'a call in a batch'}: {how}"
        for call, how in outcomes.items()
    )
    # A question that stayed open after its call could be approved again, and have its effect twice.
    made = [
        (call.name, {key: value for key, value in call.arguments.items() if key != "_input"})
        for call in asked.values()
        if outcomes.get(call.id, "not run") != "not run"
    ]
    still_open = tuple(each for each in questions.values() if (each.tool, each.arguments) not in made)
    messages = [
        Message("user", (Text(each.event.text),), Origin(each.event.id, each.at, each.event.kind))
        for each in arrivals
    ]
    messages.append(user_text(f"[cut: this turn broke off, and its steps are lost. Its calls were {calls}]"))
    consumed = tuple(arrival.inbox_id for arrival in arrivals)
    return replace(
        commit,
        state=replace(commit.state, questions=still_open),
        questions=tuple(question.id for question in still_open),
        block=write_block(messages),
        entries=len(messages),
        consumed=consumed,
        dead=(),
    )
