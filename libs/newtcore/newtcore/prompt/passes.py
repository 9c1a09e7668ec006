"""When history does not fit the model, a compaction reads it in several passes, oldest part first.

Each pass is a turn of its own. It shows the model the last checkpoint and the next part of history, and the
new checkpoint replaces only the turns that the model has seen to their end.
"""

from typing import NamedTuple

from newtapi.content import Text
from newtcore.codec import encode
from newtcore.prompt.history import History, Shown
from newtcore.prompt.layers import show_block, write_block
from newtcore.prompt.messages import user_text
from newtcore.session.state import Passes

SMALLEST_PASS = 1000  # This is in bytes.
_WORTH_WAITING = 16  # If more passes than this are left, the person's turn does not wait for the compaction.

_GOES_ON = write_block([user_text("[cut: the conversation goes on. You will be shown the rest afterwards]")])


class Pass(NamedTuple):
    shown: tuple[Shown, ...]
    replaced: int  # The pass's checkpoint replaces this many of the oldest blocks.
    following: Passes | None  # It is None if this pass is the last.


def far_from_done(history: History, passes: Passes | None) -> bool:
    """Return True if the compaction has more passes left than a person should wait for."""
    if passes is None:
        return False
    return sum(map(len, history.blocks[: passes.unread])) - passes.offset > _WORTH_WAITING * passes.room


def next_pass(history: History, passes: Passes) -> Pass:
    unread = [history.show(block) for block in history.blocks[: passes.unread]]
    offset, replaced, room = 0, 0, passes.room
    if passes.offset or len(unread[0].block) > room:
        text = _transcript(unread[0].block)
        end = passes.offset + room
        part = f"[part of one long turn]\n{text[passes.offset : end]}"
        shown = [Shown(unread[0].id, write_block([user_text(part)]))]
        offset, replaced = (end, 0) if end < len(text) else (0, 1)
    else:
        while replaced < len(unread) and (room := room - len(unread[replaced].block)) >= 0:
            replaced += 1
        shown = [each for each in unread[:replaced] if not each.empty]
    if replaced < len(history.blocks):
        shown.append(Shown(None, _GOES_ON))
    left = len(unread) - replaced
    return Pass(tuple(shown), replaced, Passes(passes.room, left, offset) if left else None)


def _transcript(block: bytes) -> str:
    """Return a turn as plain text, which can be cut anywhere without parting a call from its result."""
    return "\n".join(
        f"{message.role}: {part.text if isinstance(part, Text) else encode(part).decode()}"
        for message in show_block(block)
        for part in message.parts
    )
