"""A prompt has three layers: a frozen prefix, history that only grows, and the turn's scratch.

The first two travel as the bytes they are stored as. They repeat in every model call, so a reader
can key a cache on the bytes and decode each of them once.
"""

from collections.abc import Iterable
from datetime import timedelta, timezone

from newtapi.content import Text
from newtcore.codec import JsonObject, Value, encode, stamp
from newtcore.prompt.messages import Message, user_text
from newtcore.storage import FORMAT, read_stored

# The scratch of a trial begins with this. See `newtcore.turn.experiment`.
TRIAL_NOTE = "<trial>\nThis is a test of the connection, and nobody reads your reply. Say only: ok\n</trial>"


class ToolDefinition(Value, frozen=True):
    name: str
    description: str
    schema: JsonObject


class Shared(Value, frozen=True):
    """The part of the prefix that is the same for all of an agent's sessions."""

    instructions: str
    tools: tuple[ToolDefinition, ...]


class Prompt(Value, frozen=True):
    shared: bytes  # an encoded `Shared`
    system_suffix: str  # follows the instructions as it is: pinned text, then the skills index
    history: tuple[bytes, ...]  # a block for the checkpoint, if any, and one for each turn; none is empty
    scratch: tuple[Message, ...]  # ends with a user message, and only ever grows within a turn


def session_bytes(prompt: Prompt) -> int:
    """Return the size of the prompt without its prefix."""
    return sum(map(len, prompt.history)) + len(encode(prompt.scratch))


class Block(Value, frozen=True, omit_defaults=False):
    """The messages that one turn left in history."""

    messages: tuple[Message, ...]
    format: int = FORMAT


def write_block(messages: Iterable[Message]) -> bytes:
    return encode(Block(tuple(messages)))


def read_block(block: bytes) -> tuple[Message, ...]:
    """Return the block's messages as they were kept."""
    return read_stored(block, Block, "a turn in history").messages


def show_block(block: bytes) -> list[Message]:
    """Return the block's messages as the model reads them."""
    return [show(message) for message in read_block(block)]


def show(message: Message) -> Message:
    """Return the message as the model reads it: an event says when it arrived, and if the app speaks."""
    if message.origin is None:
        return message
    if message.role == "assistant":  # Staff wrote it. The model would imitate a stamp on its own side.
        return Message("assistant", message.parts)
    source = ", signal from the application, not from the person" if message.origin.kind == "signal" else ""
    at = stamp(message.origin.at, timezone(timedelta(seconds=message.origin.utc_offset)))
    return user_text(f"[{at}{source}]\n{text_of(message)}")


def text_of(message: Message) -> str:
    return "\n".join(part.text for part in message.parts if isinstance(part, Text))
