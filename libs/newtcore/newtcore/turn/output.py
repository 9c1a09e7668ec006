"""An event with `output_schema` asks for a typed result. This module asks the model for it and checks it.

The schema goes into scratch and the result is the model's last text, so the prefix and its tools stay as they
are. If a turn ends with a tool's question open, the turn that closes the question gives the result.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from newtcore.builtins.base import Compute
from newtcore.codec import JsonObject, decode, encode, nested_deeper
from newtcore.errors import Invalid
from newtcore.session.events import Event
from newtcore.session.state import PendingOutput
from newtcore.turn.approvals import Approvals
from newtcore.turn.journal import Checked, Opened
from newtcore.turn.step import Step

_MAX_BYTES = 100_000
_MAX_DEPTH = 30
_FENCED = re.compile(r"^```\w*\n(.*)\n```$", re.DOTALL | re.MULTILINE)


class Output:
    """This tracks the typed results that are still to be given, from the turn's steps and open questions."""

    def __init__(self, opened: Opened, approvals: Approvals, steps: Sequence[Step]) -> None:
        typed = (each.event for each in opened.arrivals)
        self.own = next(
            (PendingOutput(e.id, e.output_schema) for e in typed if e.output_schema is not None), None
        )
        self.explained = self.own is not None  # The model has been shown the schema.
        self.checked: Checked | None = None  # This is the latest check of the model's text.
        self._inherited = () if opened.compaction else opened.state.pending_outputs
        self._is_child = opened.state.parent is not None
        self._approvals = approvals
        self._steps = steps

    @property
    def due(self) -> PendingOutput | None:
        """Return the typed result that the turn must give before it ends, if there is one."""
        candidates = (self.own,) if self.own else self._inherited
        return next((pending for pending in candidates if not self._waits_on(pending)), None)

    @property
    def is_expected(self) -> bool:
        """Return True if the model's next text is meant as the typed result, and not for the person."""
        return self.explained and self.due is not None

    @property
    def is_given(self) -> bool:
        return self.checked is not None and not self.checked.problem

    @property
    def value(self) -> Any:
        return _parse(self._steps[-1]) if self.is_given else None

    def still_pending(self) -> tuple[PendingOutput, ...]:
        """Return the results that later turns must give. A turn gives only one, even if several are ready."""
        known = (*self._inherited, self.own) if self.own else self._inherited
        return tuple(replace(each, questions=self._waits_on(each)) for each in known if each is not self.due)

    def _waits_on(self, pending: PendingOutput) -> tuple[str, ...]:
        """Return the ids of the open questions that block this output.

        A child session waits for every open question. Any other waits for those in `pending.questions`, or,
        if none of those is open, for the questions that this turn asked.
        """
        if self._is_child:  # A child reports only when no question is open, so it must wait for all.
            return tuple(question.id for question in self._approvals.open)
        calls = (call for step in self._steps for call in step.calls.values())
        asking = (call for call in calls if call.result and call.result.question)
        asked = (self._approvals.find(call.asked.name, call.arguments) for call in asking)
        earlier = tuple(each.id for each in self._approvals.open if each.id in pending.questions)
        return earlier or tuple(dict.fromkeys(question.id for question in asked if question))

    async def check(self, compute: Compute) -> Checked:
        """Check the last step's text against the schema."""
        from newtcore.schemas import find_problems  # jsonschema is slow to import.

        assert self.due is not None
        try:
            return Checked("\n".join(await find_problems(_parse(self._steps[-1]), self.due.schema, compute)))
        except Invalid as error:
            return Checked(str(error))


def follow_up(pending: Sequence[PendingOutput], turn: str, now: datetime) -> list[Event]:
    """Return a signal that starts another turn, if some pending output is not waiting on a question."""
    if all(each.questions for each in pending):
        return []
    text = "The application still waits for the result of an earlier request. Tell the person nothing now."
    return [Event(f"newt/result/{turn}", text, "signal", "queue", "background", deliver_at=now)]


def instruction(schema: JsonObject) -> str:
    return (
        "<output>\nThe application needs a result. Do the work first. Then write the result as your last "
        "reply: only JSON, as text and not as a tool call. The person does not see it. If a tool has a "
        "question for the person, ask it instead, and you will be asked for the result later. "
        f"The result must keep to this JSON Schema:\n{encode(schema).decode()}\n</output>"
    )


def correction(problem: str) -> str:
    return (
        f"<reminder>\nThis turn cannot end without a valid result.\n{problem}\n"
        "Write the whole result again, as only JSON.\n</reminder>"
    )


def _parse(step: Step) -> Any:
    text = "".join(part.text for part in step.texts).strip()
    if step.replied.reply.stop != "complete":
        raise Invalid("Your reply was stopped before its end. Be briefer.")
    if not text:
        raise Invalid("Your last reply has no text.")
    # Models like to put JSON into a code block. JSON itself has no line that could open one.
    opens = text.find("```")
    data = (fenced[1] if (fenced := _FENCED.match(text, max(opens, 0))) else text).encode()
    if len(data) > _MAX_BYTES or nested_deeper(data, _MAX_DEPTH):
        raise Invalid(f"The result may have at most {_MAX_BYTES} bytes and {_MAX_DEPTH} levels.")
    return decode(data, object)
