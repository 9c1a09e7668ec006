"""Tools may set timers, up to a limit for each session."""

import logging

from msgspec.structs import replace

from newt_runner.running_turn import RunningTurn
from newtapi.timers import TimerChanges
from newtcore.session.timers import count_after
from newtcore.turn.journal import Returned
from newtcore.turn.machine import Turn

log = logging.getLogger(__name__)


def asked_timers(turn: Turn) -> list[TimerChanges]:
    return [call.result.timers for call in turn.calls if call.result]


async def within_room(running: RunningTurn, result: Returned) -> Returned:
    """Return the result. If its timers would exceed the session's limit, drop them and add a note."""
    room, upcoming = running.timer_room, await running.store.timers(running.claim.lease)
    # This comes after the await, so that concurrent calls see each other's timers.
    earlier = asked_timers(running.turn)
    if count_after(upcoming, [*earlier, result.timers]) <= max(room, count_after(upcoming, earlier)):
        return result
    log.error("a tool's timers were refused: a session may have %d (limits.pending_events)", room)
    note = f"(The tool ran, but no timer was set or removed: a session may have at most {room} timers.)"
    return replace(result, content=f"{result.content}\n{note}", summary=None, timers={})
