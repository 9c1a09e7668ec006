"""A `Failure` says why one attempt on a route failed, and so what the chain should do next."""

import asyncio
from typing import Literal

from newtapi.records import Usage

Cause = Literal[
    "transient",  # The same request may work in a moment.
    "garbled",  # The model wrote something unusable. That is worth another try, but not an endless wait.
    "down",  # The route is out of quota or misconfigured, so only another route can help now.
    "denied",  # The host refused, and did not say whether it refuses this request or all of them.
    "signature",  # The host no longer accepts reasoning state that it gave out.
    "overflow",
    "rejected",
]

OUT_OF_QUOTA = 402
_BUSY = (OUT_OF_QUOTA, 408, 429, 503, 504, 529)


class CancelledUnsent(asyncio.CancelledError):
    """An attempt was cancelled before any of its body had left, so the host cannot bill it."""


class Failure(Exception):
    def __init__(
        self,
        cause: Cause,
        message: str,
        wait: float | None = None,
        status: int | None = None,
        free: bool = False,
    ) -> None:
        """In `message`, any text from the host must follow the first `: `.

        Only what precedes that is logged.
        """
        super().__init__(message)
        self.unquoted = message.partition(": ")[0]
        self.cause = cause
        self.wait = wait  # The host asked us to wait this many seconds, if it said.
        self.status = status  # This is the HTTP status, or the one that an error inside a stream stands for.
        self.usage = Usage()  # The host had reported this usage before it failed.
        # An attempt is free if it was never sent, or if the host refused it with an HTTP error.
        self.free = free

    @property
    def doubtful(self) -> bool:
        """Return True if this looks like an outage, but a filter may be blocking this one request."""
        if self.status in _BUSY:
            return False
        if self.cause == "transient":
            return not self.unquoted.startswith(("timed out", "Cannot connect"))
        # A firewall may block one message with 401, 404, 405 or a redirect. An error that quotes the message
        # may also be misread as an outage, because of the words that it quotes.
        return self.cause in ("down", "denied") and self.status is not None
