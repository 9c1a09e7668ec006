"""Make a prompt that did not fit the model smaller. History as it is stored stays whole."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from newtcore.codec import encode, excerpt
from newtcore.journal import Squeezed
from newtcore.messages import Message, Part, Reasoning, Text, ToolCall, ToolResult
from newtcore.prompt import Prompt, read_block, write_block

_EXCERPTS = (200_000, 50_000, 12_000, 3000)
_LAST_RESORT = 600
_WORTH_TRYING = 0.8  # of the size that was refused


def tighter(prompt: Prompt, checkpointed: bool, last: Squeezed | None) -> Squeezed | None:
    """The mildest squeeze that makes a real difference, or None if there is none."""
    refused = _size(squeezed(prompt, checkpointed, last))
    for squeeze in _ever_tighter(len(prompt.history) - checkpointed):
        if _size(squeezed(prompt, checkpointed, squeeze)) <= refused * _WORTH_TRYING:
            return squeeze
    return None


def squeezed(prompt: Prompt, checkpointed: bool, squeeze: Squeezed | None) -> Prompt:
    if squeeze is None:
        return prompt
    turns = prompt.history[checkpointed + squeeze.dropped :]
    blocks = (write_block(_short(message, squeeze.chars) for message in read_block(turn)) for turn in turns)
    return replace(
        prompt,
        history=(*prompt.history[:checkpointed], *blocks),
        scratch=tuple(_short(message, squeeze.chars) for message in prompt.scratch),
    )


def without_reasoning(message: Message) -> Message:
    """A provider's signature covers the prompt before it, so none survives a squeeze."""
    return replace(message, parts=tuple(part for part in message.parts if not isinstance(part, Reasoning)))


def _ever_tighter(turns: int) -> Iterator[Squeezed]:
    for chars in _EXCERPTS:
        yield Squeezed(chars, 0)
    kept = turns
    while kept:
        kept //= 2
        yield Squeezed(_EXCERPTS[-1], turns - kept)
    yield Squeezed(_LAST_RESORT, turns)


def _size(prompt: Prompt) -> int:
    return sum(map(len, prompt.history)) + len(encode(prompt.scratch))


def _short(message: Message, chars: int) -> Message:
    return replace(message, parts=tuple(_short_part(part, chars) for part in message.parts))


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
    return excerpt(value, chars) if isinstance(value, str) else value
