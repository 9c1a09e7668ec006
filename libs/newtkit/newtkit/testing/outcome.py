"""Send an event, and read what came of its turn."""

import asyncio
from dataclasses import dataclass
from uuid import uuid4

from newtapi.content import Kind
from newtkit.client import Frame, Session, Text, ToolCall, ToolResult


@dataclass(frozen=True)
class Outcome:
    """This is what history kept of a turn. Ephemeral calls appear only in the model's requests."""

    text: str
    calls: list[ToolCall]
    results: list[ToolResult]
    frame: Frame  # This is the turn's `turn_completed` frame.
    replies: list[str]  # The person was told these, in text or through a reply tool.


async def take_turn(conversation: Session, text: str, kind: Kind, timeout: float) -> Outcome:
    event_id = uuid4().hex
    async with asyncio.timeout(timeout):
        await conversation.send(text, id=event_id, kind=kind)
        end = await conversation.wait(event_id, outages=False)
    entries = [entry for entry in await conversation.history() if entry.turn == end.turn]
    kept = [entry.entry for entry in entries]
    said = [part for message in kept if message.role == "assistant" for part in message.parts]
    return Outcome(
        "\n".join(part.text for part in said if isinstance(part, Text)),
        [part for part in said if isinstance(part, ToolCall)],
        [part for message in kept for part in message.parts if isinstance(part, ToolResult)],
        end,
        [reply.text for entry in entries for reply in entry.replies],
    )
