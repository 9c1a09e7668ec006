"""An app's functions receive and return these types, and `invoke` calls them."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple

import anyio.to_thread

from newtapi.content import Parent
from newtapi.timers import NewTimer

Handler = Callable[..., Any]


class Customer(NamedTuple):
    """This says which session a turn or a page is for."""

    session: str
    tenant: str | None
    parent: Parent | None = None


@dataclass(frozen=True)
class Context:
    """A tool's first argument describes the call: whose it is, and what the model has read."""

    session: str
    idempotency_key: str
    skills_loaded: frozenset[str]
    pages_read: Mapping[str, str]  # This maps each page's path to the version that the model saw.
    traceparent: str | None
    _report: Callable[[float, float | None, str | None], Awaitable[None]]
    _db: Any = None
    tenant: str | None = None
    parent: Parent | None = None  # This is the session that delegated a job to this one, if any.

    @property
    def db(self) -> Any:
        """This is the connection whose open transaction also stores the call's idempotency key."""
        if self._db is None:
            raise RuntimeError("ctx.db needs a store: declare the tool with @agent.tool(once=STORE)")
        return self._db

    async def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Report progress on the live feed. This also restarts newt's timeout for a silent call."""
        await self._report(done, total, message)

    def has_read(self, path: str, content: str) -> bool:
        """Return whether the model has read the page in this turn, and saw exactly this content."""
        return self.pages_read.get(path) == version_of(content)


@dataclass(frozen=True)
class Result:
    """A tool returns this when it has more to say than text. Its paths add to those in the decorator."""

    text: str
    summary: str | None = None  # History keeps this instead of the text.
    invalidates: Sequence[str] = ()
    refreshes: Sequence[str] = ()
    ends_turn: bool = False  # The model is not called again, unless another call of the step fails.
    # The keys are timers' names, and None removes a timer.
    timers: Mapping[str, NewTimer | None] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Turn:
    """A `Turn` holds what the model is told about one session at the start of a turn."""

    pinned: str | None = None  # This text joins the cached start of the prompt, so it should rarely change.
    instructions: str | None = None
    constraints: Sequence[str] = ()
    # These are the person's tokens for MCP servers with `auth: "session"`, by server.
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)
    tools: Sequence[str] | None = None  # The turn may use only these tools, and the built-in ones.
    model: str | None = None  # This model alias replaces the agent's.
    timezone: str | None = None  # The model sees times in this zone, such as "Europe/Lisbon".


def version_of(content: str) -> str:
    """Compute a version as newt does for an MCP resource, so that it is the same however a page is served."""
    return f"sha256:{sha256(content.encode()).hexdigest()}"


def listed(texts: Sequence[str]) -> tuple[str, ...]:
    """Make a tuple of strings. A lone string is one item, and not a sequence of letters."""
    return (texts,) if isinstance(texts, str) else tuple(texts)


async def invoke(function: Handler, /, *arguments: Any, **named: Any) -> Any:
    """Call the app's function. One that is not async runs on a thread, so that it may block."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments, **named)
    value = await anyio.to_thread.run_sync(partial(function, *arguments, **named))
    return await value if inspect.isawaitable(value) else value


async def invoke_for(function: Handler, customer: Customer, /, *arguments: Any) -> Any:
    """Call `function(session, *arguments)`, and pass `tenant` and `parent` if it also takes those."""
    parameters = list(inspect.signature(function).parameters.values())[1 + len(arguments) :]
    known = {"tenant": customer.tenant, "parent": customer.parent}
    named = {
        p.name: known[p.name]
        for p in parameters
        if p.name in known and (known[p.name] or p.default is p.empty)
    }
    return await invoke(function, customer.session, *arguments, **named)
