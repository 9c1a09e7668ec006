"""A script answers with these types."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from newtapi.base import encode


@dataclass(frozen=True, slots=True)
class Call:
    """This is a tool call. In a `Seen`, `arguments` is always a dict and `id` is always set."""

    name: str
    arguments: Any = field(default_factory=dict)  # A str is sent as it is, so it may be broken JSON.
    id: str | None = None  # None gets a new id, and "" simulates a host that sends none.

    @property
    def raw_arguments(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else encode(self.arguments).decode()


@dataclass(frozen=True, slots=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    _: KW_ONLY
    # Reasoning is signed, even if it is "", and the signature is checked when a request sends it back.
    reasoning: str | None = None
    redacted: bool = False  # On Anthropic, this adds a `redacted_thinking` block after the reasoning.
    # On Responses, the text is labelled with this phase.
    phase: Literal["commentary", "final_answer"] | None = None
    # A "cut" answer reaches the output limit. So does a "mislabelled_cut", which claims to have finished.
    stop: Literal["complete", "cut", "mislabelled_cut", "refused"] = "complete"
    usage: bool = True
    delay: float = 0  # The stream waits this many seconds before its first output.
    chunk_delay: float = 0  # It waits this many seconds between chunks.
    # This is in characters. None sends each text, or a call's arguments, as one chunk.
    chunk_size: int | None = None
    hold: asyncio.Event | None = None  # After its first output, the stream waits for this event.

    def __post_init__(self) -> None:
        if self.chunk_size is not None and self.chunk_size < 1:
            raise ValueError("chunk_size must be 1 or more")
        # Arguments that JSON cannot hold must fail here, in the script, and not halfway through a stream.
        encode([call.arguments for call in self.calls])

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.calls or self.reasoning)

    def chunks(self, text: str) -> list[str]:
        size = self.chunk_size or len(text) or 1
        return [text[start : start + size] for start in range(0, len(text), size)]


@dataclass(frozen=True, slots=True)
class Failure:
    """A failure is an HTTP error or, with `after` or a status of 200, a stream that goes wrong."""

    status: int = 500
    message: str = "The script asked for this failure."
    _: KW_ONLY
    type: str | None = None  # None takes the protocol's usual error type for the status.
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str | None = None  # This is sent instead of the protocol's JSON, as a proxy's HTML page would be.
    after: Reply | None = None  # The server answers 200 and streams this reply before it fails.
    # The Responses protocol has three forms of error in a stream.
    event: Literal["nested", "flat", "failed"] = "nested"
    # Instead of sending an error, the server can end the body early, drop the connection, or stay silent.
    ending: Literal["error", "eof", "disconnect", "stall"] = "error"
