"""Who may answer a tool's question. The model relays an answer; it must not be able to make one up."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from newtcore.codec import JsonObject
from newtcore.errors import Invalid
from newtcore.events import Arrival
from newtcore.questions import Question
from newtcore.tools import Input

_MAX_OPEN = 20


class Grant(NamedTuple):
    question: Question
    input: Input


class Approvals:
    def __init__(self, questions: Iterable[Question], mode: Literal["model", "app"]) -> None:
        self.open = list(questions)
        self._mode = mode

    def add(self, question: Question) -> None:
        others = [q for q in self.open if (q.tool, q.arguments) != (question.tool, question.arguments)]
        self.open = [*others, question][-_MAX_OPEN:]

    @property
    def any_unasked(self) -> bool:
        return any(question.asked_after is None for question in self.open)

    def mark_asked(self, last_event: int) -> None:
        self.open = [replace(q, asked_after=last_event) if q.asked_after is None else q for q in self.open]

    def hear(self, arrival: Arrival) -> None:
        self.open = [_after(question, arrival) for question in self.open]

    def take(self, tool: str, arguments: JsonObject, given: object) -> Grant | None:
        """The answer that this call carries. Taking it closes the question, so it is sent only once.

        `given` is the call's `_input`. Raises `Invalid` if it may not be sent.
        """
        question = next((q for q in self.open if (q.tool, q.arguments) == (tool, arguments)), None)
        if given is None and (question is None or question.answers is None):
            return None
        if question is None:
            raise Invalid(
                "there is no open question for this tool with exactly these arguments. "
                "Call it without _input, and ask the person what it asks"
            )
        answers = self._permitted(question, {} if given is None else _answers(given, question))
        self.open.remove(question)
        return Grant(question, Input(answers, question.state))

    def _permitted(self, question: Question, relayed: JsonObject) -> JsonObject:
        if relayed and all(answer == "decline" for answer in relayed.values()):
            return relayed
        if question.answers is not None:
            return question.answers
        if self._mode == "app":
            raise Invalid("the person must answer this in the application. Tell them so, and end your turn")
        if not question.heard_back:
            raise Invalid(
                "the person has not answered yet. Ask them, end your turn, and wait for their reply"
            )
        return relayed


def _after(question: Question, arrival: Arrival) -> Question:
    event = arrival.event
    if event.answer is not None:
        return (
            replace(question, answers=event.answer.answers)
            if event.answer.question == question.id
            else question
        )
    in_time = question.asked_after is not None and arrival.inbox_id > question.asked_after
    if in_time and event.priority == "interactive" and event.deliver_at is None:
        return replace(question, heard_back=True)
    return question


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
