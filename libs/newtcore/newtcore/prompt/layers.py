"""A prompt has three layers: a frozen prefix, history that only grows, and the turn's scratch.

The prefix and history are sent as their stored bytes. Those repeat in every model call, so the
provider-client can use them as cache keys and decode each only once.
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
    """This is the part of the prefix that is the same for all of an agent's sessions."""

    instructions: str
    tools: tuple[ToolDefinition, ...]


class Prompt(Value, frozen=True):
    shared: bytes  # This is an encoded `Shared`.
    system_suffix: str  # This follows the instructions. It holds the pinned text, then the skills index.
    # This has a block for the checkpoint, if there is one, and then one for each turn. No block is empty.
    history: tuple[bytes, ...]
    scratch: tuple[Message, ...]  # This ends with a user message. Each step of the turn adds to it.


def session_bytes(prompt: Prompt) -> int:
    """Return the size of the prompt without its prefix."""
    return sum(map(len, prompt.history)) + len(encode(prompt.scratch))


class Block(Value, frozen=True, omit_defaults=False):
    """A block holds the messages that one turn left in history."""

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
    """Return the message as the model reads it. An event is headed by its time, and a signal is labelled."""
    if message.origin is None:
        return message
    # Staff wrote it. It gets no time stamp, because the model would copy that into its own replies.
    if message.role == "assistant":
        return Message("assistant", message.parts)
    source = ", signal from the application, not from the person" if message.origin.kind == "signal" else ""
    at = stamp(message.origin.at, timezone(timedelta(seconds=message.origin.utc_offset)))
    return user_text(f"[{at}{source}]\n{text_of(message)}")


def text_of(message: Message) -> str:
    return "\n".join(part.text for part in message.parts if isinstance(part, Text))
