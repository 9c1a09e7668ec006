"""For `Session.ask`, turn a Python type into a JSON Schema, and a turn's result back into that type."""

from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from newtapi.base import JsonObject, encode
from newtapi.records import TurnRecord
from newtkit.client.errors import EventGone, TurnFailed

if TYPE_CHECKING:
    from newtkit.client.session import Session

T = TypeVar("T")


def describe(kind: type[T]) -> tuple[JsonObject, Callable[[Any], T]]:
    """Return the type's JSON Schema, and the function that makes its value from a result."""
    try:
        return msgspec.json.schema(kind), partial(msgspec.convert, type=kind, strict=False)
    except TypeError:  # msgspec cannot describe the type, so it may hold a pydantic model.
        from pydantic import TypeAdapter

        adapter = TypeAdapter(kind)
        return adapter.json_schema(), lambda value: adapter.validate_json(encode(value))


async def output_of(session: "Session", event_id: str) -> Any:
    """Wait for the event's result. If its turn ends on a question, a later turn has the result."""
    frame = await session.wait(event_id)
    async with aclosing(session.live(frame.seq)) as later:
        while True:
            if frame.type == "turn_completed" or (frame.type == "turn_failed" and not frame.will_retry):
                record = await _record(session, frame.turn)
                if record is None:
                    raise EventGone(event_id)
                if record.output_for == event_id:
                    if record.outcome != "completed":
                        raise TurnFailed(frame)
                    return record.output
            frame = await anext(later)


async def _record(session: "Session", turn: str) -> TurnRecord | None:
    async for record in session.turns(page_size=10):
        if record.turn == turn:
            return record
    return None
