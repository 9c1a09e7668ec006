"""These rules say who may answer a tool's question. The model may pass an answer on, but not invent one."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from newtapi.content import Approver
from newtcore.codec import JsonObject
from newtcore.errors import Invalid
from newtcore.ports.tools import Input
from newtcore.session.events import Arrival
from newtcore.session.questions import Question, stricter

MAX_OPEN = 20


class AcceptedAnswer(NamedTuple):
    """This answer to a tool's question has passed the rules, so a call may send it to the tool."""

    question: Question
    input: Input
    arrival: Arrival | None = None  # This event brought the answer. It is None if the model passes it on.


class Approvals:
    def __init__(self, questions: Iterable[Question], setting: Approver, format_1: bool = False) -> None:
        """Start from the session's open questions. `setting` is the least strict approver allowed.

        `format_1` is True if version 0.1.0 opened the turn. There the model, and not newt, calls the tool
        again once its question has an answer.
        """
        self.open = list(questions)
        self._setting = setting
        self._format_1 = format_1
        # These are the ids of the questions that were asked before the person's latest message. The set lasts
        # for one turn only, so that a "no" from last week cannot let the model approve a call in a turn that
        # a timer started.
        self._person_wrote_since: set[str] = set()

    def find(self, tool: str, arguments: JsonObject) -> Question | None:
        return next((q for q in self.open if (q.tool, q.arguments) == (tool, arguments)), None)

    def approver(self, *wanted: Approver) -> Approver:
        return stricter(self._setting, *wanted)

    def add(self, question: Question) -> bool:
        """Open the question, or return False if too many are open."""
        if earlier := self.find(question.tool, question.arguments):
            self.open.remove(earlier)
            self._person_wrote_since.discard(earlier.id)
            if (earlier.requests, earlier.approver) == (question.requests, question.approver):
                # The question keeps its id, because its button may be on the person's screen.
                question = replace(question, id=earlier.id, answers=earlier.answers)
        if len(self.open) >= MAX_OPEN:
            return False
        self.open.append(question)
        return True

    def reopen(self, question: Question) -> None:
        """Reopen the question, because the call that carried its answer never ran."""
        if not self.find(question.tool, question.arguments):
            self.open.append(question)

    @property
    def any_unasked(self) -> bool:
        return any(question.asked_after is None for question in self.open)

    def mark_asked(self, last_event: int) -> None:
        self.open = [replace(q, asked_after=last_event) if q.asked_after is None else q for q in self.open]

    def note_event(self, arrival: Arrival) -> AcceptedAnswer | None:
        """Take in a new event. If it is an answer from the API, close its question and return the answer."""
        event = arrival.event
        if (answer := event.answer) is None:
            if event.awaited and (event.kind == "message" or self._format_1):
                asked = (
                    q for q in self.open if q.asked_after is not None and q.asked_after < arrival.inbox_id
                )
                self._person_wrote_since.update(question.id for question in asked)
        elif self._format_1:
            self.open = [
                replace(q, answers=answer.answers) if q.id == answer.question else q for q in self.open
            ]
        elif question := next((q for q in self.open if q.id == answer.question), None):
            self.open.remove(question)
            return AcceptedAnswer(question, Input(answer.answers, question.state), arrival)
        return None

    def take(
        self, tool: str, arguments: JsonObject, given: object, tagged: Approver
    ) -> AcceptedAnswer | None:
        """Return the answer that the model passes on in a call, and close the question so it is sent once.

        `given` is the call's `_input` argument, and `tagged` is who the tool says may answer. Raises
        `Invalid` if the model may not give this answer.
        """
        question = self.find(tool, arguments)
        if given is None and (question is None or question.answers is None):
            return None
        if question is None:
            raise Invalid(
                "there is no open question for this tool with exactly these arguments. "
                "Call it without _input, and ask the person what it asks"
            )
        approver = self.approver(question.approver, tagged)
        # Refuse before checking the answer, whose error would show the model a form that is meant for staff.
        if approver == "staff":
            raise Invalid("only staff can answer this. You will be told when they have")
        answers = self._permitted(question, {} if given is None else _answers(given, question), approver)
        self.open.remove(question)
        return AcceptedAnswer(question, Input(answers, question.state))

    def _permitted(self, question: Question, relayed: JsonObject, approver: Approver) -> JsonObject:
        if _declines(relayed):
            return relayed
        if question.answers is not None:
            return question.answers
        if approver == "app":
            raise Invalid("the person must answer this in the application. Tell them so, and end your turn")
        if question.id not in self._person_wrote_since:
            raise Invalid(
                "the person has not answered yet. Ask them, end your turn, and wait for their reply"
            )
        return relayed


def check_replay(sent: AcceptedAnswer, given: object) -> None:
    """Raise `Invalid` if a repeated call changes its answer from accept to decline, or the reverse.

    The change would not reach the tool, because a repeat sends the first answer again.
    """
    if given is not None and _declines(_answers(given, sent.question)) != _declines(sent.input.answers):
        raise Invalid("the other answer was already sent, and may have taken effect. Check the workspace")


def _declines(answers: JsonObject) -> bool:
    return bool(answers) and all(answer == "decline" for answer in answers.values())


def _answers(given: object, question: Question) -> JsonObject:
    answers = given.get("answers") if isinstance(given, dict) else None
    if (
        not isinstance(answers, dict)
        or not answers
        or not answers.keys() <= question.requests.keys()
        or not all(isinstance(answer, dict) or answer == "decline" for answer in answers.values())
    ):
        ids = ", ".join(question.requests)
        raise Invalid(f'_input.answers must give, for each request id ({ids}), its fields or "decline"')
    return answers
