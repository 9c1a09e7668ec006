"""An application posts events to a session, and they wait in its inbox as these types."""

from datetime import datetime
from typing import Any

from newtapi.content import Kind, Lane, Policy
from newtapi.files import File
from newtcore.codec import JsonObject, Value

CHILD_PREFIX = "newt/child/"  # The events between a parent and its children have ids that start with this.


class Answer(Value, frozen=True):
    """The application posted this answer to a tool's question. It did not come through the model."""

    question: str
    answers: JsonObject  # It maps each request's id to the form's fields, or to "decline".
    staff: bool = False  # It answers a question that only staff may answer.
    by: str | None = None


class TimerRule(Value, frozen=True):
    """This is a named timer's definition. Each of its events carries it, so the next one can be scheduled.

    A timer without `cron` fires once. An event that is more than `expires_seconds` overdue is dropped.
    """

    name: str
    cron: str | None = None
    timezone: str | None = None
    expires_seconds: int | None = None


class Event(Value, frozen=True):
    id: str
    text: str
    kind: Kind = "message"
    policy: Policy = "steer"
    priority: Lane = "interactive"
    meta: Any = None
    deliver_at: datetime | None = None  # Only a timer's event has this.
    answer: Answer | None = None
    by_agent: bool = False  # The agent set this timer for itself.
    timer: TimerRule | None = None
    output_schema: JsonObject | None = None  # The turn must end with a result that matches this schema.
    files: tuple[File, ...] = ()

    @property
    def timer_name(self) -> str:
        """Return the name by which the agent knows this timer. It is the same each time the timer fires."""
        return self.timer.name if self.timer else self.id

    @property
    def needs_own_turn(self) -> bool:
        return self.output_schema is not None

    @property
    def awaited(self) -> bool:
        """Return True if somebody waits for the answer. Nobody waits for a timer, whatever its priority."""
        return self.priority == "interactive" and self.deliver_at is None


class Arrival(Value, frozen=True):
    """An arrival is an event that has been accepted into a session's inbox."""

    inbox_id: int  # It grows within a session, in the order of acceptance.
    at: datetime  # The event was accepted at this time, or, for a timer, is due at it.
    event: Event
