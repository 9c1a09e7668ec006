"""A `Failure` says why one attempt on a route failed, and so what the chain should do next."""

import asyncio
from typing import Literal

from newtapi.records import Usage

Cause = Literal[
    "transient",  # the same request may work in a moment
    "garbled",  # the model wrote something unusable: worth another try, but not an endless wait
    "down",  # out of quota or misconfigured: only another route can help now
    "denied",  # the host says no, but not whether to this request or to all
    "signature",  # the host no longer accepts reasoning state that it gave out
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
        """Whatever the host said goes after the message's first `: `."""
        super().__init__(message)
        self.unquoted = message.partition(": ")[0]
        self.cause = cause
        self.wait = wait  # seconds, if the host said how long
        self.status = status  # the HTTP status, or the one that the error stands for
        self.usage = Usage()  # what the host had reported before it failed
        self.free = free  # The request was never sent, or the host refused it with an HTTP error.

    @property
    def doubtful(self) -> bool:
        """It is True if this looks like an outage, but the request may be the cause, as behind a filter."""
        if self.status in _BUSY:
            return False
        if self.cause == "transient":
            return not self.unquoted.startswith(("timed out", "Cannot connect"))
        # A firewall may block a message with 401, 404, 405 or a redirect, and an error may quote the message.
        return self.cause in ("down", "denied") and self.status is not None
