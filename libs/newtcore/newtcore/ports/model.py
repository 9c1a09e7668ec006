"""One call to a model, and the port that makes it."""

from typing import Literal, Protocol

from newtapi.content import Lane
from newtapi.records import Attempt, Effort, Usage
from newtcore.codec import Value
from newtcore.prompt.layers import Prompt
from newtcore.prompt.messages import Part


class ModelRequest(Value, frozen=True):
    agent: str
    session: str
    model: str  # an alias from [models]
    prompt: Prompt
    max_output_tokens: int
    effort: Effort | None = None
    lane: Lane = "interactive"
    stream_text: bool = False
    first_route_only: bool = False  # a trial must not be answered by a fallback
    tenant: str | None = None
    weight: float = 1  # It sets the tenant's share of a busy route.
    reserved: bool = False  # Raise `Unreserved` rather than go on after an attempt that may have been billed.
    paid: tuple[Attempt, ...] = ()  # These used up the call's earlier reservations.
    long_cache: bool = False  # The session's pace makes it worth caching history for an hour.
    uncovered: tuple[str, ...] = ()  # Raise `Unreserved` rather than try these routes, which may cost more.


class ModelReply(Value, frozen=True):
    """Tool names are the real ones. Call ids are the host's, so they may be empty or repeat."""

    parts: tuple[Part, ...]  # no blank text
    stop: Literal["complete", "cut", "refused"] = "complete"
    # Positions in `parts` of calls whose arguments were not a JSON object. Those hold {} instead.
    malformed: tuple[int, ...] = ()
    usage: Usage = Usage()
    route: str = ""
    model: str = ""
    estimated: bool = False  # The host did not report all of `usage`.
    hour_write_tokens: int | None = None  # the cache writes that last an hour, if the host says


class ModelListener(Protocol):
    def started(self) -> None:
        """The model has begun to produce output. Called at most once."""

    def text(self, delta: str) -> None:
        """More of the reply's text has come. This is called only if `stream_text` was asked for."""

    def reset(self) -> None:
        """An attempt failed after some text: discard it, the next attempt starts over."""

    def attempt(self, attempt: Attempt) -> None:
        """A request to a host begins, or has failed. Its `start_ms` counts from the start of the call.

        One that begins has the outcome `interrupted`, which stands unless a failure or the reply follows.
        When a reserved call is cancelled, it is repeated as `free` if nothing was sent. One without a route
        means that attempts may have begun which the listener has not heard of.
        """


class Unheard:
    """This listener ignores everything, for a call whose text nobody is shown."""

    def started(self) -> None: ...

    def text(self, delta: str) -> None: ...

    def reset(self) -> None: ...

    def attempt(self, attempt: Attempt) -> None: ...


class Models(Protocol):
    async def complete(self, request: ModelRequest, listener: ModelListener) -> ModelReply:
        """Raises `Unavailable`, `Doubtful`, `Overflow` or `Rejected`. Cancelling ends the host's request."""
