"""The bus carries a session's live frames from the process that wrote them to the gateways.

The bus only saves time. Each frame is numbered in Postgres, and a reader that sees a gap in the numbers, or
gets nothing for a while, reads Postgres.
"""

from collections.abc import Awaitable, Callable
from typing import Protocol

import msgspec

from newtcore.codec import Value

_MAX_PACKED = 512 * 1024  # NATS refuses more than 1 MiB by default.


class Frames(Value, frozen=True, array_like=True):
    """One message on the bus holds consecutive frames of a session, each as one line of JSON."""

    last_seq: int
    # `lines` is empty if the frames are too large for the bus. The reader then gets them from Postgres.
    lines: tuple[bytes, ...]
    # Frames that are not stored have no numbers. They belong straight after frame `last_seq`.
    stored: bool = True

    def pack(self) -> bytes:
        data = msgspec.msgpack.encode(self)
        return data if len(data) <= _MAX_PACKED else Frames(self.last_seq, (), self.stored).pack()


unpack_frames = msgspec.msgpack.Decoder(Frames).decode
Unsubscribe = Callable[[], Awaitable[None]]


class Bus(Protocol):
    """A bus delivers a message at most once, and never raises because the broker is down."""

    async def publish(self, subject: str, data: bytes) -> None: ...

    async def subscribe(
        self, subject: str, deliver: Callable[[bytes], None], shared: bool = False
    ) -> Unsubscribe:
        """If the subject is `shared`, each message goes to only one of the processes that subscribe to it."""


def live_subject(session_id: int) -> str:
    """Return the bus subject for a session's frames.

    The subject holds the session's id, since its key could contain a wildcard.
    """
    return f"newt.live.{session_id}"
