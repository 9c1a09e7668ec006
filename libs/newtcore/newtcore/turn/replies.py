"""This module alone decides which of the model's words are replies to the person. History stores the result.

If an agent has a reply tool, only that tool's calls are replies. For any other agent a step's text is a
reply, unless the step has failed, or newt has told the model that the person cannot see its text.
"""

from collections.abc import Container, Sequence
from itertools import takewhile

from newtapi.content import ReplyText
from newtcore.prompt.messages import Message, replies_in
from newtcore.prompt.prefix import Prefix
from newtcore.session.events import Arrival
from newtcore.turn.journal import Reason
from newtcore.turn.step import Step


class Replies:
    """This works out from a turn's events and steps what the turn has told the person so far."""

    def __init__(
        self,
        prefix: Prefix,
        by_tool: bool,
        compaction: bool,
        arrivals: Sequence[Arrival],
        timeline: Sequence[Message | Step],
        reminded: Container[Reason],
    ) -> None:
        self._prefix = prefix
        # True if the agent has a reply tool. Its text is then private, even in a turn that is not offered
        # that tool.
        self._by_tool = by_tool
        self._compaction = compaction
        self._arrivals = arrivals
        self._timeline = timeline
        self._reminded = reminded

    @property
    def text_is_private(self) -> bool:
        return self._compaction or self._by_tool or "undelivered" in self._reminded

    def kept(self, step: Step) -> list[Message]:
        """Return the step as history keeps it."""
        private = self.text_is_private or step.is_output
        return step.kept(text=not self._compaction and (private or not step.taken_back), private=private)

    def of(self, step: Step) -> list[ReplyText]:
        """Return the replies of a step whose calls all have their results."""
        if not step.texts and not any(call.is_reply for call in step.calls.values()):
            return []  # Most steps say nothing, and this saves building their history.
        return [reply for message in self.kept(step) for reply in replies_in(message)]

    def all(self) -> tuple[ReplyText, ...]:
        return tuple(reply for step in self._steps for reply in self.of(step))

    @property
    def unanswered(self) -> bool:
        """Return True if a person has written or answered, and has had no reply and no outward call."""
        events = (arrival.event for arrival in self._arrivals)
        person = any(each.answer or (each.kind == "message" and not each.deliver_at) for each in events)
        return person and not any(step.acted_outward or self.of(step) for step in self._steps)

    def reminder(self, last: Step) -> Reason | None:
        """Return why the turn should not end with this step, if there is a reason."""
        if not last.calls and not last.texts:
            return None if "unanswered" in self._reminded else "empty"
        if self._text_goes_nowhere:
            return "undelivered"
        asked_to_speak = "empty" in self._reminded or "undelivered" in self._reminded
        if self._prefix.options.text_is_delivered and not asked_to_speak and self.unanswered:
            return "unanswered"
        return None

    @property
    def _steps(self) -> list[Step]:
        return [item for item in self._timeline if isinstance(item, Step)]

    @property
    def _text_goes_nowhere(self) -> bool:
        prefix, steps = self._prefix, self._steps
        if self._by_tool:
            # A reply that was sent before a steer arrived is no answer to that steer.
            latest = len(list(takewhile(lambda item: isinstance(item, Step), reversed(self._timeline))))
            return self._only_text(steps) or self._only_text(steps[len(steps) - latest :])
        if prefix.options.text_is_delivered or not prefix.has_outward_tools:
            return False
        return any(step.texts for step in steps) and not any(step.acted_outward for step in steps)

    @staticmethod
    def _only_text(steps: list[Step]) -> bool:
        calls = (call for step in steps for call in step.calls.values())
        spoke = any(call.is_reply and call.may_have_acted for call in calls)
        return not spoke and any(step.texts for step in steps)
