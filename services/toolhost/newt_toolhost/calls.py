"""Make one tool call and classify its outcome. A call that may have started is never sent again."""

import asyncio
import re
from functools import partial

import msgspec
from mcp import MCPError
from mcp.shared.inbound import mcp_param_headers
from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from newt_toolhost import results, tasks
from newt_toolhost.catalog import Catalog
from newt_toolhost.client import Listing, ServerClient, Spawn
from newt_toolhost.connection import Connection
from newt_toolhost.disclosure import call_meta, trusted_meta
from newt_toolhost.progress import Progress
from newt_toolhost.results import Result
from newt_toolhost.servers import Server
from newt_toolhost.shared_connection import SharedConnection
from newt_toolhost.transport import BadRequest, Broken, Refused, Unauthorized, Unreached, Unreadable
from newtcore.codec import JsonObject, excerpt
from newtcore.errors import Invalid, Unavailable
from newtcore.ports.tools import CallGroup, CallListener, Status, ToolOutcome
from newtinfra.settings import Settings

# A server may answer `input_required` with no question, which asks newt to call again. This limits the tries.
_ROUNDS = 10
_TASK_ID_CHARS = 1000
# SDKs report a tool that they do not have with one of these codes, or in these words as a failed result.
_UNKNOWN_TOOL_CODES = (INVALID_PARAMS, METHOD_NOT_FOUND)
_UNKNOWN_TOOL = re.compile(r"(unknown|no such) tool|tool\b.{0,140}\b(not found|disabled)", re.IGNORECASE)


class _Unknown(Unavailable):
    """The call may have had its effect, and must not be made again."""


class _Silent(_Unknown):
    """The server may have hung."""


class McpCall:
    def __init__(
        self, group: CallGroup, index: int, listener: CallListener, settings: Settings, spawn: Spawn
    ) -> None:
        self._group, self._request, self._spawn = group, group.calls[index], spawn
        self._index, self._listener = index, listener
        self._progress = Progress(partial(listener.progress, index))
        self._tools, self._limits = settings.tools, settings.limits
        self._clock = asyncio.get_running_loop().time
        self._deadline = asyncio.timeout(None)
        self._ends_at = 0.0
        self._stale = False  # This is set if the runner's list of tools turns out to be out of date.

    async def make(self, client: ServerClient | None) -> ToolOutcome:
        try:
            if client is None:
                raise Invalid(f"there is no MCP server {self._request.server!r}")
            if client.server.per_session and not self._request.token:
                raise Unauthorized("the application gave no token for this person")
            if client.down:
                await client.relist_briefly()
            outcome = await client.use(partial(self._call, client.server), self._is_as_assumed)
        except Invalid as error:
            return self._failed("error", f"Nothing was done: {error}.")
        except Refused as error:
            return self._failed("error", f"Nothing was done: the server refused this call ({error}).")
        except (MCPError, BadRequest) as error:
            return self._failed("error", f"The tool call failed: {error}")
        except Unavailable as error:
            if client and isinstance(error, _Silent):
                client.timed_out()
            status: Status = "unknown"
            if isinstance(error, Unreached | Broken):
                status = "unreached" if isinstance(error, Unreached) else "broken"
            if client and client.server.per_session and isinstance(error, Unauthorized):
                status = "unauthorized"
            return self._failed(status, f"MCP server {self._request.server!r}: {error}")
        finally:
            self._progress.close()
        if outcome.summary and len(outcome.summary) > self._limits.summary_chars:
            return msgspec.structs.replace(
                outcome, summary=excerpt(outcome.summary, self._limits.summary_chars)
            )
        return outcome

    def _failed(self, status: Status, text: str) -> ToolOutcome:
        return ToolOutcome(status, self._cut(text), stale=self._stale)

    def _cut(self, text: str) -> str:
        return excerpt(text, self._limits.result_chars)

    def _is_as_assumed(self, catalog: Catalog) -> bool:
        request = self._request
        tool = catalog.tools.get(request.name)
        return tool is not None and (tool.retention, tool.idempotent) == (
            request.retention,
            request.idempotent,
        )

    async def _call(self, server: Server, listing: Listing) -> ToolOutcome:
        name, connection = self._request.name, listing.shared.connection
        if not self._is_as_assumed(listing.catalog):
            self._stale = True
            change = "has changed" if name in listing.catalog.tools else "is no longer offered"
            raise Invalid(f"the tool {name!r} {change}")
        mirrored = listing.catalog.headers.get(name)
        headers = mcp_param_headers(mirrored, self._request.arguments) if mirrored else None
        params = self._params(server)
        if name in listing.catalog.need_tasks:
            params["task"] = {"ttl": int(self._tools.task_seconds * 1000)}
        try:
            result = await self._send(connection, params, headers)
        except MCPError as error:
            if error.code in _UNKNOWN_TOOL_CODES or _UNKNOWN_TOOL.search(error.message[:300]):
                self._list_again(listing)
            raise
        if result.task and "task" in params:
            result = Result(
                result_type="task", task_id=result.task.task_id, poll_interval_ms=result.task.poll_interval
            )
        if result.result_type == "task":
            result = await self._await_task(listing.shared, result)
        if result.result_type == "input_required":
            outcome = results.asked(result, self._limits.result_chars)
            return msgspec.structs.replace(outcome, content=self._cut(outcome.content))
        if result.result_type != "complete":
            raise Unreadable(f"the result is of an unknown type, {result.result_type[:40]!r}")
        if result.is_error:
            if _UNKNOWN_TOOL.search((text := results.text_of(result))[:300]):
                self._list_again(listing)
            return self._failed("error", connection.transport.redact(text))
        meta = trusted_meta(server, result.meta)
        outcome = results.succeeded(name, self._cut(results.text_of(result)), meta)
        outcome = results.with_attachments(outcome, result, self._limits.file_bytes)
        return results.with_timers(name, outcome, meta)

    def _list_again(self, listing: Listing) -> None:
        self._stale = True
        listing.shared.mark_stale()

    def _params(self, server: Server) -> JsonObject:
        request = self._request
        meta = call_meta(server, self._group, request)
        if request.traceparent:
            meta["traceparent"] = request.traceparent
        return {
            "name": request.name.removeprefix(server.entry.prefix),
            "arguments": request.arguments,
            "_meta": meta,
        }

    async def _send(
        self, connection: Connection, params: JsonObject, headers: dict[str, str] | None
    ) -> Result:
        answers = results.input_params(self._request.input) if self._request.input else {}
        self._ends_at = self._clock() + self._tools.total_seconds
        self._deadline = asyncio.timeout_at(self._next_deadline())
        try:
            async with self._deadline:
                for attempt in range(_ROUNDS):
                    try:
                        result = await connection.request(
                            "tools/call",
                            params | answers,
                            Result,
                            headers=headers,
                            on_progress=self._progressed,
                        )
                    except Unreached as error:
                        if attempt:  # An earlier round did reach the tool.
                            raise Broken(str(error)) from None
                        raise
                    if result.result_type != "input_required" or result.input_requests:
                        return result
                    if result.request_state is None:
                        raise Unreadable("the result asks for input, but does not say which")
                    answers = {"requestState": result.request_state}
                    await asyncio.sleep(0.02 * attempt)
        except TimeoutError:
            if self._deadline.when() == self._ends_at:
                raise _Unknown(f"no result within {self._tools.total_seconds:g} s") from None
            raise _Silent(f"no result or progress for {self._tools.quiet_seconds:g} s") from None
        raise Invalid(f"the tool was still not ready after {_ROUNDS} tries")

    def _next_deadline(self) -> float:
        return min(self._clock() + self._tools.quiet_seconds, self._ends_at)

    async def _progressed(self, progress: float, total: float | None, message: str | None) -> None:
        if self._deadline.expired():
            return
        self._deadline.reschedule(self._next_deadline())
        counted = f"{progress:.15g}" if total is None else f"{progress:.15g} of {total:.15g}"
        self._progress.report(message or counted)

    async def _await_task(self, shared: SharedConnection, created: Result) -> Result:
        if not 0 < len(created.task_id) <= _TASK_ID_CHARS:
            raise Unreadable(f"the task has no `taskId` of at most {_TASK_ID_CHARS} characters")
        task, left_to_caller, idempotent = None, False, self._request.idempotent
        if idempotent:
            self._listener.became_task(self._index, created.task_id)
        try:
            async with asyncio.timeout(self._tools.task_seconds):
                task = await tasks.poll(
                    shared.connection, created, self._tools.quiet_seconds, self._progress.report
                )
        except TimeoutError:
            raise _Unknown(f"its task did not end within {self._tools.task_seconds:g} s") from None
        except tasks.TaskLost as error:
            left_to_caller = idempotent  # The runner makes an idempotent call again, which may find the task.
            raise (Broken if idempotent else _Silent)(str(error)) from None
        except asyncio.CancelledError:
            # Leave an idempotent call's task running. Only the runner knows whether the turn is over, or
            # moves to another runner that will repeat the call.
            left_to_caller = idempotent
            raise
        finally:
            ended = task is not None and task.status in ("completed", "failed", "cancelled")
            if not (ended or left_to_caller):
                shared.hold_until(self._spawn(tasks.cancel(shared.connection, created.task_id)))
        if task.result and (task.status == "completed" or task.result.is_error):
            return task.result
        detail = task.error.message if task.error else task.status_message
        cause = f"its task stopped as {task.status!r}" + (f": {detail}" if detail else "")
        raise _Unknown(shared.connection.transport.redact(cause))
