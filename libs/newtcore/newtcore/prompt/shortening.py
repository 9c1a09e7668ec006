"""These functions shorten a prompt that does not fit the model. Stored history stays whole."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from newtapi.content import Text, ToolCall, ToolResult
from newtcore.codec import encode, excerpt
from newtcore.prompt.layers import Prompt, read_block, session_bytes, write_block
from newtcore.prompt.messages import Message, Part, Reasoning
from newtcore.turn.journal import Shortened

_EXCERPTS = (200_000, 50_000, 12_000, 3000)
_LAST_RESORT = 600
_WORTH_TRYING = 0.8  # A shortened prompt may have at most this share of the refused size.


def shorter(prompt: Prompt, checkpointed: bool, last: Shortened | None) -> Shortened | None:
    """Return the mildest shortening that makes the prompt clearly smaller, or None if there is none."""
    refused = session_bytes(shortened(prompt, checkpointed, last))
    for shortening in _ever_shorter(len(prompt.history) - checkpointed):
        if session_bytes(shortened(prompt, checkpointed, shortening)) <= refused * _WORTH_TRYING:
            return shortening
    return None


def shortened(prompt: Prompt, checkpointed: bool, shortening: Shortened | None) -> Prompt:
    if shortening is None:
        return prompt
    turns = prompt.history[checkpointed + shortening.dropped :]
    checkpoint = prompt.history[:checkpointed]
    # Cut the checkpoint too, since a model with a larger context window may have written it.
    if shortening.chars == _LAST_RESORT:
        checkpoint = tuple(_short_block(block, _EXCERPTS[-1]) for block in checkpoint)
    return replace(
        prompt,
        history=(*checkpoint, *(_short_block(turn, shortening.chars) for turn in turns)),
        scratch=tuple(_short(message, shortening.chars) for message in prompt.scratch),
    )


def without_reasoning(message: Message) -> Message:
    """Remove the model's reasoning.

    Hosts sign it together with the prompt before it, and refuse it if that prompt has changed.
    """
    return replace(message, parts=tuple(part for part in message.parts if not isinstance(part, Reasoning)))


def _ever_shorter(turns: int) -> Iterator[Shortened]:
    for chars in _EXCERPTS:
        yield Shortened(chars, 0)
    kept = turns
    while kept:
        kept //= 2
        yield Shortened(_EXCERPTS[-1], turns - kept)
    yield Shortened(_LAST_RESORT, turns)


def _short_block(block: bytes, chars: int) -> bytes:
    return write_block(_short(message, chars) for message in read_block(block))


def _short(message: Message, chars: int) -> Message:
    media = message.media and replace(message.media, text=excerpt(message.media.text, chars))
    return replace(message, parts=tuple(_short_part(part, chars) for part in message.parts), media=media)


def _short_part(part: Part, chars: int) -> Part:
    match part:
        case Text():
            return replace(part, text=excerpt(part.text, chars))
        case ToolResult():
            return replace(part, content=excerpt(part.content, chars))
        case ToolCall():
            return replace(part, arguments={key: _short_value(v, chars) for key, v in part.arguments.items()})
        case _:
            return part


def _short_value(value: Any, chars: int) -> Any:
    if isinstance(value, list | dict) and len(text := encode(value).decode()) > chars:
        return excerpt(text, chars)
    return excerpt(value, chars) if isinstance(value, str) else value
