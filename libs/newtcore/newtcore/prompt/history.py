"""`History` holds the part of a session's history that goes into its prompts."""

import zlib
from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import astuple, replace

from newtcore.builtins.checkpoint import Checkpoint
from newtcore.codec import Value, encode, estimate_tokens, restore
from newtcore.prompt.compaction import checkpoint_text
from newtcore.prompt.layers import Block, read_block, write_block
from newtcore.prompt.markers import left_out
from newtcore.prompt.messages import user_text
from newtcore.storage import FORMAT

_EMPTY_BLOCKS = tuple(encode(Block((), number)) for number in range(1, FORMAT + 1))
_SHORT_TOKENS = 8000


def checksum(content: bytes) -> int:
    """Return the id by which a session remembers content that the model's host refuses."""
    return zlib.crc32(content)


class Shown(NamedTuple):
    """This is one block of history, in the form in which it goes into a prompt."""

    id: int | None  # It is the stored block's checksum, or None for a note of newt's that replaces a block.
    block: bytes

    @property
    def empty(self) -> bool:
        return self.block in _EMPTY_BLOCKS


class _Part(Value, frozen=True):
    id: str = ""


class _Message(Value, frozen=True):
    parts: list[_Part]


class _CallIds(Value, frozen=True):
    messages: list[_Message]


class History(Value, frozen=True, dict=True):
    blocks: tuple[bytes, ...] = ()  # They are as stored, oldest first.
    checkpoint: Checkpoint | None = None
    just_compacted: bool = False  # A compaction wrote the newest block.
    withheld: tuple[int, ...] = ()  # The host refuses the blocks with these checksums, so prompts omit them.

    @cached_property
    def checkpoint_block(self) -> bytes:
        return write_block([user_text(checkpoint_text(self.checkpoint))]) if self.checkpoint else b""

    @cached_property
    def shown(self) -> tuple[bytes, ...]:
        blocks = (self.show(block).block for block in self.blocks) if self.withheld else self.blocks
        return tuple(
            block for block in (self.checkpoint_block, *blocks) if block and block not in _EMPTY_BLOCKS
        )

    def show(self, block: bytes) -> Shown:
        if checksum(block) in self.withheld:
            return Shown(None, write_block([left_out("one turn", read_block(block))]))
        return Shown(checksum(block), block)

    @property
    def notes(self) -> list[int]:
        """Return a checksum for each line of the checkpoint, by which `withholding` can leave it out."""
        fields = astuple(self.checkpoint) if self.checkpoint else ()
        lines = (line for field in fields for line in ((field,) if isinstance(field, str) else field))
        return list(dict.fromkeys(checksum(line.encode()) for line in lines if line))

    def withholding(self, ids: Collection[int]) -> "History":
        """Return a copy whose prompts omit the blocks and the checkpoint's lines with these checksums."""

        def kept(field: str | tuple[str, ...]) -> Any:
            if isinstance(field, str):
                return "" if checksum(field.encode()) in ids else field
            return tuple(filter(kept, field))

        checkpoint = self.checkpoint and Checkpoint(*map(kept, astuple(self.checkpoint)))
        return replace(self, checkpoint=checkpoint, withheld=(*self.withheld, *ids))

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(sum(map(len, self.shown)))

    def far_from_compaction(self, budget: int) -> bool:
        """Return True while prompts can leave out the tools `checkpoint` and `search_history`.

        Adding the tools changes the prefix, which costs one miss of the host's cache. So they are added while
        history is short and that miss is cheap, or from the first turn if `budget` is so small that a
        compaction will come soon.
        """
        return self.checkpoint is None and self.tokens < _SHORT_TOKENS < budget / 2

    @cached_property
    def outline(self) -> list[_Message]:
        """Return the messages with only their parts' ids. Decoding the text too would cost far more."""
        return [message for block in self.shown for message in restore(block, _CallIds).messages]

    def call_ids(self) -> set[str]:
        return {part.id for message in self.outline for part in message.parts}

    def newest_within(self, tokens: int) -> int:
        """Count the newest blocks that fit into this many tokens."""
        size = 0
        for count, block in enumerate(reversed(self.blocks)):
            size += len(block)
            if estimate_tokens(size) > tokens:
                return count
        return len(self.blocks)
