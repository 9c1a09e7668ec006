"""`unschedule` removes one of the agent's own timers. The removal takes effect with the turn's commit."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from newtcore.builtins.base import Builtin, Scope
from newtcore.errors import Invalid
from newtcore.session.events import Event
from newtcore.turn.journal import Returned

if TYPE_CHECKING:
    from newtcore.turn.machine import Turn


class Unschedule(Builtin, frozen=True):
    tool = "unschedule"
    description = "Remove a timer that repeats, or has not fired."
    durable = True
    needs_timers = True

    id: Annotated[str, Meta(description="The timer's id.")]

    async def run(self, call_id: str, scope: Scope) -> Returned:
        added, removed = timer_changes(scope.turn)
        if self.id in removed or self.id not in (*scope.turn.opened.timers, *(timer.id for timer in added)):
            raise Invalid("there is no open timer with that id")
        return Returned(call_id, "ok", f"Timer {self.id} is removed.")


def timer_changes(turn: "Turn") -> tuple[list[Event], tuple[str, ...]]:
    """Return the timers that the turn has set so far, and the ids of those that it has removed."""
    done = [(call.builtin, call.result) for call in turn.calls if call.result]
    return (
        [result.timer for _, result in done if result.timer],
        tuple(asked.id for asked, result in done if isinstance(asked, Unschedule) and result.status == "ok"),
    )
