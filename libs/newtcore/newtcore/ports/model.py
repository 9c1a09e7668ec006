"""The runner calls a model through the `Models` port, with these requests and replies."""

from typing import Literal, Protocol

from newtapi.content import Lane
from newtapi.records import Attempt, Effort, Usage
from newtcore.codec import Value
from newtcore.prompt.layers import Prompt
from newtcore.prompt.messages import Part


class ModelRequest(Value, frozen=True):
    agent: str
    session: str
    model: str  # This is an alias from [models].
    prompt: Prompt
    max_output_tokens: int
    effort: Effort | None = None
    lane: Lane = "interactive"
    stream_text: bool = False
    first_route_only: bool = False  # A trial sets this, because a fallback's answer would prove nothing.
    tenant: str | None = None
    weight: float = 1  # It sets the tenant's share of a busy route.
    # If this is set, a budget has reserved the cost of one attempt. After a failure that the host may bill,
    # the call raises `Unreserved` instead of trying again.
    reserved: bool = False
    paid: tuple[Attempt, ...] = ()  # These failed attempts used up the call's earlier reservations.
    # The session's turns are so far apart that it is cheaper to cache the prompt for an hour.
    long_cache: bool = False
    # These routes may cost more than was reserved. The call raises `Unreserved` instead of trying one.
    uncovered: tuple[str, ...] = ()


class ModelReply(Value, frozen=True):
    """This is a model's answer. Its call ids come from the host, so they may be empty or repeat."""

    parts: tuple[Part, ...]  # No text part is blank.
    stop: Literal["complete", "cut", "refused"] = "complete"
    # These are the positions in `parts` of calls whose arguments were not a JSON object, and are now {}.
    malformed: tuple[int, ...] = ()
    usage: Usage = Usage()
    route: str = ""
    model: str = ""
    estimated: bool = False  # The host did not report all of `usage`.
    hour_write_tokens: int | None = None  # Only old journals set this. The count is now in `usage`.


class ModelListener(Protocol):
    def started(self) -> None:
        """The model has begun to produce output. This is called at most once."""

    def text(self, delta: str) -> None:
        """More of the reply's text has come. This is called only if `stream_text` was asked for."""

    def reset(self) -> None:
        """An attempt failed after some text. Discard that text, because the next attempt starts over."""

    def attempt(self, attempt: Attempt) -> None:
        """A request to a host begins, or has failed. Its `start_ms` counts from the start of the call.

        A request that begins is reported with the outcome `interrupted`, which is final unless a failure or
        the reply follows. If a reserved call is cancelled before its request is sent, the attempt is reported
        again with `free` set. An attempt without a route means that unreported requests may have begun.
        """


class Unheard:
    """This listener ignores everything. It is for model calls whose text nobody sees."""

    def started(self) -> None: ...

    def text(self, delta: str) -> None: ...

    def reset(self) -> None: ...

    def attempt(self, attempt: Attempt) -> None: ...


class Models(Protocol):
    async def complete(self, request: ModelRequest, listener: ModelListener) -> ModelReply:
        """Call the model. Raises `Unavailable`, `Doubtful`, `Overflow` or `Rejected`.

        Cancelling the task ends the request to the host.
        """
