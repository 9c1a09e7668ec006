"""`AppTool` lists a function as an MCP tool, and runs its calls."""

import inspect
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from string import Formatter
from typing import Any, get_args

import mcp_types as types
import msgspec
import pydantic_core
from mcp.server import ServerRequestContext
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.tools import Tool as Signature
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from newtapi.content import Approver, Parent
from newtapi.context import RESERVED_TOOLS, PageRead, Retention
from newtapi.timers import TimerChanges, check_changes
from newtkit.app.approval import Unapproved, require_approval, stop_if_declined
from newtkit.app.handlers import Context, Customer, Handler, Result, invoke, listed
from newtkit.app.once import Store
from newtkit.app.pages import PageSources, key_of

logger = logging.getLogger(__name__)

Request = ServerRequestContext[Any, Any]


class _CallMeta(msgspec.Struct, rename=lambda field: field if field == "traceparent" else f"newt/{field}"):
    session: str
    idempotency_key: str
    skills_loaded: tuple[str, ...] = ()
    pages_read: tuple[PageRead, ...] = ()
    traceparent: str | None = None
    tenant: str | None = None
    parent: Parent | None = None


@dataclass(frozen=True, kw_only=True)
class AppTool:
    function: Handler
    name: str
    retention: Retention = "durable"
    once: Store | None = None
    idempotent: bool = False
    invalidates: Sequence[str] = ()
    refreshes: Sequence[str] = ()
    summary: str | None = None
    approval: str | Handler | None = None
    approver: Approver | None = None
    approval_seconds: int | None = None
    reply: str | None = None
    ends_turn: bool = False

    def __post_init__(self) -> None:
        if self.name in RESERVED_TOOLS:
            raise ValueError(f"tool {self.name!r} has the name of one of newt's own tools")
        if self.retention not in get_args(Retention):
            raise ValueError(f"tool {self.name!r}: retention must be one of {get_args(Retention)}")
        if self.retention == "outward" and not (self.once or self.idempotent):
            raise ValueError(
                f"outward tool {self.name!r} is called again after a crash: pass once=STORE, or "
                "idempotent=True if it hands ctx.idempotency_key to a service that deduplicates"
            )
        if not (self.approval is None or callable(self.approval) or _is_question(self.approval)):
            raise TypeError(
                f"tool {self.name!r}: approval must be the question to ask, or a function that returns it"
            )
        if self.approver not in (None, *get_args(Approver)):
            raise ValueError(f"tool {self.name!r}: approver must be one of {get_args(Approver)}")
        if self.approval is None and (self.approver or self.approval_seconds is not None):
            raise ValueError(f"tool {self.name!r} would run unasked: pass approval=, the question to ask")
        if self.reply is not None and self.retention != "outward":
            raise ValueError(f'tool {self.name!r} replies to the person, so it needs retention="outward"')
        if self.reply is not None and self.reply not in self._parameters:
            raise ValueError(f"tool {self.name!r} has no argument {self.reply!r}, which `reply` names")
        for template in (self.summary, self.approval):
            if isinstance(template, str) and (unknown := _fields(template) - self._parameters):
                raise ValueError(f"tool {self.name!r} has no argument {min(unknown)!r} for {template!r}")
        if not self._signature.description:
            raise ValueError(f"tool {self.name!r} needs a docstring: it tells the model what the tool does")

    @cached_property
    def _signature(self) -> Signature:
        first = next(iter(inspect.signature(self.function, eval_str=True).parameters.values()), None)
        if first is None or not _is_context(first):
            raise TypeError(f"tool {self.name!r} must take `ctx: Context` first")
        return Signature.from_function(
            self.function,
            name=self.name,
            description=inspect.getdoc(self.function),
            context_kwarg=first.name,
            structured_output=False,
        )

    @cached_property
    def _parameters(self) -> set[str]:
        return set(self._signature.parameters.get("properties", ()))

    @cached_property
    def listing(self) -> types.Tool:
        return types.Tool(
            name=self.name,
            description=self._signature.description,
            input_schema=self._signature.parameters,
            _meta={
                "newt/retention": self.retention,
                "newt/idempotent": self.idempotent or self.once is not None,
                "newt/invalidates": [list(key_of(path)) for path in listed(self.invalidates)],
                **({"newt/reply": self.reply} if self.reply else {}),
                **({"newt/ends_turn": True} if self.ends_turn else {}),
                **({"newt/approval": self.approver} if self.approver else {}),
                **({} if self.approval_seconds is None else {"newt/approval_seconds": self.approval_seconds}),
            },
        )

    async def call(
        self, request: Request, call: types.CallToolRequestParams, pages: PageSources, server: str | None
    ) -> types.CallToolResult | types.InputRequiredResult:
        """Run one call. `server` is newt's name for this MCP server, or None if that is the agent's name."""
        try:
            context = _context(request, server)
            result = await self._once(context, call)
        except Unapproved as unapproved:
            if request.protocol_version in MODERN_PROTOCOL_VERSIONS:
                return unapproved.result
            return failure("This tool asks the person first, which needs MCP 2026-07-28. Nothing was done.")
        except ToolError as error:
            return failure(str(error))
        except Exception:
            # The exception's text may hold anything, so it stays in the application's log.
            logger.exception("tool %s failed", self.name)
            return failure(f"{self.name} failed unexpectedly. Check whether it took effect before going on.")
        meta = await self._page_changes(Customer(context.session, context.tenant), result, pages)
        if result.summary is not None:
            meta["newt/summary"] = result.summary
        if result.timers:
            meta["newt/timers"] = msgspec.to_builtins(result.timers)
        if result.ends_turn:
            meta["newt/ends_turn"] = True
        return types.CallToolResult(content=[types.TextContent(text=result.text)], _meta=meta)

    async def _once(self, context: Context, call: types.CallToolRequestParams) -> Result:
        # Approval is checked inside the transaction, so a repeated call gets the first result without a
        # question.
        run = partial(self._run, call, self._validated(call.arguments or {}))
        if self.once is None:
            return await run(context)

        async def effect(db: Any) -> str:
            return msgspec.json.encode(await run(replace(context, _db=db))).decode()

        return msgspec.json.decode(await self.once.once(context.idempotency_key, effect), type=Result)

    async def _run(
        self, call: types.CallToolRequestParams, arguments: dict[str, Any], context: Context
    ) -> Result:
        stop_if_declined(call)
        if (question := await self._question(arguments, context)) is not None:
            require_approval(question, context.session, call)
        # The summary is formatted first, or a bad template would report a finished effect as an error.
        summary = self.summary.format_map(arguments) if self.summary else None
        value = await invoke(self.function, context, **arguments)
        result = value if isinstance(value, Result) else Result(value)
        # A bad timer raises here, inside the transaction, so that no effect is kept without its timer.
        timers = msgspec.json.decode(msgspec.json.encode(dict(result.timers)), type=TimerChanges)
        check_changes(timers)
        return Result(
            _as_text(result.text),
            summary if result.summary is None else _as_text(result.summary),
            listed(result.invalidates),
            listed(result.refreshes),
            bool(result.ends_turn),
            timers=timers,
        )

    async def _question(self, arguments: dict[str, Any], context: Context) -> str | None:
        if not callable(self.approval):
            return self.approval and self.approval.format_map(arguments)
        question: str | None = await invoke(self.approval, context, **arguments)
        if question is None or _is_question(question):
            return question
        # False could mean "do not ask" or "do not allow", so neither is guessed.
        mistake = f"The approval function of {self.name} must return a question or None"
        logger.error("%s. Its result was of type %s", mistake, type(question).__name__)
        raise ToolError(f"{mistake}. Nothing was done.")

    def _validated(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if unknown := arguments.keys() - self._parameters:
            known = ", ".join(sorted(self._parameters)) or "none"
            raise ToolError(f"{self.name} has no argument {min(unknown)!r}. Its arguments: {known}.")
        try:
            return self._signature.fn_metadata.validate_arguments(arguments)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise ToolError(f"Wrong arguments for {self.name}. {'; '.join(problems)}") from error

    async def _page_changes(self, customer: Customer, result: Result, pages: PageSources) -> dict[str, Any]:
        """Render the pages that the call changed. None is stored, so a repeated call gets current ones."""
        try:
            fresh = pages.known([*listed(self.refreshes), *result.refreshes])
            meta = {
                # Refreshed pages are invalidated too, so that newt forgets a page that no longer exists.
                "newt/invalidate": [*pages.known(result.invalidates), *fresh],
                "newt/pages": await pages.render(customer, fresh),
            }
        except Exception:
            # The effect is committed, so the call has succeeded. newt will fetch the pages when it needs
            # them.
            logger.exception("the pages that tool %s changed could not be rendered", self.name)
            return {"newt/invalidate": [[]]}
        return {name: msgspec.to_builtins(value) for name, value in meta.items() if value}


def failure(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


def _is_question(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_context(parameter: inspect.Parameter) -> bool:
    if parameter.annotation is parameter.empty:
        return parameter.name.strip("_") in ("ctx", "context", "")
    return parameter.annotation is Context


def _context(request: Request, server: str | None) -> Context:
    try:
        meta = msgspec.convert(request.meta or {}, _CallMeta)
    except msgspec.ValidationError as error:
        raise ToolError(f"The call's _meta is not what newt sends: {error}") from error
    # newt names a skill from an MCP server `server/skill`. The prefix is removed from this app's own skills.
    own = server or meta.idempotency_key.partition("/")[0]
    return Context(
        meta.session,
        meta.idempotency_key,
        frozenset(name.removeprefix(f"{own}/") for name in meta.skills_loaded),
        {page.path: page.version for page in meta.pages_read},
        meta.traceparent,
        request.session.report_progress,
        tenant=meta.tenant,
        parent=meta.parent,
    )


def _as_text(value: object) -> str:
    if value is None:
        return "Done."
    return value if isinstance(value, str) else pydantic_core.to_json(value, fallback=str).decode()


def _fields(template: str) -> set[str]:
    return {
        re.split(r"[.\[]", field)[0] for _, field, _, _ in Formatter().parse(template) if field is not None
    }
