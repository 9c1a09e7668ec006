"""`Agent` collects an agent's definition from decorators, and builds the ASGI app that serves it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, overload

import msgspec
from mcp.server.subscriptions import InMemorySubscriptionBus, ResourceUpdated, SubscriptionBus
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from newtapi.content import Approver
from newtapi.context import Bootstrap, Key, Retention
from newtkit.app.definition import AgentDefinition, AppSkill, turn_of
from newtkit.app.handlers import Customer, Handler, listed
from newtkit.app.mcp_server import McpEndpoint
from newtkit.app.once import Store
from newtkit.app.pages import PageSource, PageSources, key_of
from newtkit.app.provider import ContextProvider
from newtkit.app.resources import uri_of
from newtkit.app.serving import RequireToken, run
from newtkit.app.tools import AppTool

F = TypeVar("F", bound=Handler)

_TURN_PAGE = "turn.md"


class Agent:
    """An agent has instructions, tools, pages and skills."""

    def __init__(
        self,
        name: str,
        instructions: str,
        *,
        model: str = "default",
        lazy_pages: bool = False,
        changes: SubscriptionBus | None = None,
        **settings: Any,
    ) -> None:
        """Define an agent. `settings` are further bootstrap fields, such as `effort` or `max_model_calls`."""
        if own := settings.keys() & {"version", "skills"}:
            raise TypeError(f"agent {name!r}: {min(own)!r} is derived from the definition")
        fields = {"version": "-", "instructions": inspect.cleandoc(instructions), "model": model, **settings}
        try:
            self._bootstrap = msgspec.convert(fields, Bootstrap)
        except msgspec.ValidationError as error:
            raise ValueError(f"agent {name!r}: {error}") from None
        self.name = name
        self.model = model
        self._lazy_pages = lazy_pages
        self._changes = changes or InMemorySubscriptionBus()
        self._tools: dict[str, AppTool] = {}
        self._sources: list[PageSource] = []
        self._skills: dict[str, AppSkill] = {}
        self._turn: Handler | None = None
        self._served = False

    @overload
    def tool(self, function: F, /) -> F: ...

    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = None,
        retention: Retention = "durable",
        once: Store | None = None,
        idempotent: bool = False,
        invalidates: Sequence[str] = (),
        refreshes: Sequence[str] = (),
        summary: str | None = None,
        approval: str | Handler | None = None,
        approver: Approver | None = None,
        approval_seconds: int | None = None,
        reply: str | None = None,
        ends_turn: bool = False,
    ) -> Callable[[F], F]: ...

    def tool(self, function: Handler | None = None, /, *, name: str | None = None, **options: Any) -> Handler:
        """Offer `function(ctx, ...)` to the model. Its docstring and annotations describe it.

        Args:
            retention: What history keeps of a call, and whether its effect leaves the application.
            once: Run it in a transaction of this store, as `ctx.db`, once for each idempotency key.
            idempotent: Promise, without a store, that a second call with the same key does no harm.
            invalidates: Pages or folders that newt fetches again when the model next reads them.
            refreshes: Pages or folders that are rendered at once and sent with the result.
            summary: What history keeps of the result, with `{argument}` filled in.
            approval: A question for the person, with `{argument}` filled in; or a function with the
                tool's parameters that returns the question, or None when there is no need to ask.
            approver: Who may answer: the "model" for the person, the person in the "app", or "staff".
            approval_seconds: How long the question stays open, if not for a week.
            reply: The argument that holds what the agent says to the person. The model's own text
                is then private. The tool must be outward.
            ends_turn: End the turn once a step with this call has succeeded, which saves a model call.
        """

        def add(function: F) -> F:
            tool = AppTool(function=function, name=name or function.__name__, **options)
            self._check_new(f"tool {tool.name!r}", taken=tool.name in self._tools)
            self._tools[tool.name] = tool
            return function

        return add(function) if function else add

    def page(self, path: str) -> Callable[[F], F]:
        """Add a page. `function(session)` returns its text, or None if the session has no such page."""
        return partial(self._add_source, key_of(path), None)

    def folder(self, path: str, *, names: Handler) -> Callable[[F], F]:
        """Add a folder of pages. `names(session)` lists them, and `function(session, name)` renders one."""
        return partial(self._add_source, key_of(path), names)

    @overload
    def skill(self, function: F, /) -> F: ...

    @overload
    def skill(self, /, *, files: Mapping[str, str]) -> Callable[[F], F]: ...

    def skill(self, function: Handler | None = None, /, *, files: Mapping[str, str] | None = None) -> Handler:
        """Add a skill. `function()` returns its instructions, and its docstring says when to load them."""

        def add(function: F) -> F:
            name = function.__name__.replace("_", "-")
            self._check_new(f"skill {name!r}", taken=name in self._skills)
            if not (description := " ".join((function.__doc__ or "").split())):
                raise ValueError(f"skill {name!r} needs a docstring: it tells the model when to load it")
            self._skills[name] = AppSkill(name, description, inspect.cleandoc(function()), files or {})
            return function

        return add(function) if function else add

    def turn(self, function: F) -> F:
        """Have `function(session)` called at the start of each turn. It returns a `Turn` or None.

        Like the functions of pages, it also gets the session's `tenant` if it has that parameter.
        """
        self._check_new("the turn context", taken=self._turn is not None)
        self._turn = function
        return function

    async def changed(self, session: str, *paths: str) -> None:
        """Tell a running turn of an MCP-only agent that pages changed other than through its tools."""
        for key in PageSources(self._sources).known(paths):
            await self._changes.publish(ResourceUpdated(uri_of(session, key)))

    def provider_app(self, token: str | Sequence[str] | None = None, *, url: str | None = None) -> ASGIApp:
        """Build an ASGI app with the context provider and its tools. The app needs no lifespan.

        Args:
            token: What newt must send, or several while it is changed. By default `$NEWT_APP_TOKEN`.
            url: Where newt reaches this app, for a proxy that does not say so in its headers.
        """
        definition = self._complete()
        routes = [*ContextProvider(definition, url).routes(), Route("/mcp", McpEndpoint(definition))]
        return RequireToken(Router(routes, redirect_slashes=False), token)

    def mcp_app(self, token: str | Sequence[str] | None = None) -> ASGIApp:
        """Build an ASGI app with the whole agent as one MCP server, at `/mcp`. It needs no lifespan."""
        definition = self._complete()
        if self._turn:
            # An MCP-only agent has no turn context, so the model reads the `Turn` as a page instead.
            instructions = f"{self._bootstrap.instructions}\n\nRead {_TURN_PAGE} first in every turn."
            definition = replace(
                definition,
                bootstrap=msgspec.structs.replace(self._bootstrap, instructions=instructions),
                pages=PageSources([*self._sources, PageSource((_TURN_PAGE,), self._turn_as_page)]),
            )
        route = Route("/mcp", McpEndpoint(definition, whole_agent=True))
        return RequireToken(Router([route], redirect_slashes=False), token)

    def run(self, host: str = "127.0.0.1", port: int = 8000, *, token: str | None = None) -> None:
        """Serve `provider_app` until the process is told to stop."""
        run(self.provider_app(token), host, port)

    async def _turn_as_page(self, session: str, tenant: str | None) -> str:
        turn = await turn_of(self._turn, Customer(session, tenant))
        if turn.tools is not None or turn.model or turn.timezone:
            raise ValueError("a Turn's tools, model and timezone need provider_app: mcp_app has no /turn")
        rules = (f"You must obey: {rule}" for rule in listed(turn.constraints))
        return "\n".join(filter(None, [turn.pinned, turn.instructions, *rules])) or "Nothing to add."

    def _add_source(self, key: Key, names: Handler | None, function: F) -> F:
        self._check_new(f"page {'/'.join(key)!r}", taken=False)
        self._sources.append(PageSource(key, function, names))
        return function

    def _check_new(self, what: str, *, taken: bool) -> None:
        if taken:
            raise ValueError(f"agent {self.name!r} already has {what}")
        if self._served:
            raise RuntimeError(f"{what} comes too late: define all of agent {self.name!r} before serving it")

    def _complete(self) -> AgentDefinition:
        pages = PageSources(self._sources)
        for tool in self._tools.values():
            pages.known([*listed(tool.invalidates), *listed(tool.refreshes)])
        self._served = True
        return AgentDefinition(
            name=self.name,
            bootstrap=self._bootstrap,
            # Tools and skills are sorted, so that the order of imports does not change the prompt.
            tools=dict(sorted(self._tools.items())),
            skills=[skill for _, skill in sorted(self._skills.items())],
            pages=pages,
            turn=self._turn,
            lazy_pages=self._lazy_pages,
            changes=self._changes,
        )
