"""`ServedCalls` makes a group of MCP calls, and decides which may be repeated when a connection fails."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from newt_runner.running_turn import RunningTurn
from newt_runner.telemetry import call_traceparent
from newt_runner.tools.tool_timers import within_room
from newtapi.context import PageRead
from newtapi.timers import TimerChanges
from newtcore.errors import NotSent, Unavailable
from newtcore.ports.tools import CallGroup, Status, ToolOutcome, ToolRequest
from newtcore.turn import notes, rehearsal
from newtcore.turn.journal import Returned
from newtcore.turn.step import PlannedCall

_PAUSES = (0.1, 0.5, 1.5)  # These are the seconds before each retry.
# A call that seems to crash its server is given up after the turn has waited this often.
_MAX_BREAKING_WAITS = 5
_PATHS_NAMED = 50
_MAX_PROGRESS = 1000  # This many progress reports of a group's calls reach the feed.


@dataclass(frozen=True)
class _Attempt:
    served: "ServedCalls"
    calls: Sequence[PlannedCall]
    number: int  # The first is 0.
    repeats: set[PlannedCall]  # An earlier attempt, or an earlier runner, may have started these.
    open: set[int]

    def progress(self, index: int, message: str) -> None:
        self.served.progress(self.calls[index], message)

    def became_task(self, index: int, task: str) -> None:
        self.served.tasks[self.calls[index]] = task

    def finished(self, index: int, outcome: ToolOutcome) -> None:
        self.open.discard(index)
        self.served.judge(self, self.calls[index], outcome)


class ServedCalls:
    def __init__(self, running: RunningTurn, resumed: set[PlannedCall]) -> None:
        """An earlier runner may have made the `resumed` calls."""
        self._running = running
        self._record_result = running.record_result
        self.may_have_started = resumed
        self.tasks: dict[PlannedCall, str] = {}  # The toolhost leaves these running if we stop listening.
        self._storing: dict[PlannedCall, Returned] = {}  # These results wait for their files or timers.
        self._reports = 0
        self._tokens_sent: dict[PlannedCall, str] = {}
        self._refused_once: set[PlannedCall] = set()
        self._statuses: dict[PlannedCall, set[Status]] = defaultdict(set)
        self._began = running.pages.workspace.clock
        self._retries: list[asyncio.Task[None]] = []
        self._outage: Unavailable | None = None

    async def run(self, calls: Sequence[PlannedCall]) -> None:
        """Give every call a result, or raise `Unavailable` so that the turn waits and then repeats them."""
        if self._running.claim.rehearsal:
            for call in filter(rehearsal.acts, calls):
                self._record_result(call, await self._stand_in(call))
            if not (calls := [call for call in calls if not rehearsal.acts(call)]):
                return
        try:
            await self._attempt(calls, 0)
            for retry in self._retries:  # The list grows as we wait.
                await retry
        finally:
            for retry in self._retries:
                retry.cancel()
            for call, result in self._storing.items():  # These have succeeded, though their files are lost.
                self._record_result(call, result)
        if self._outage:
            raise self._outage

    async def _stand_in(self, call: PlannedCall) -> Returned:
        running = self._running
        blocks = await running.store.blocks_calling(running.claim.lease, call.asked.name)
        return rehearsal.stand_in(call, running.turn.steps, *blocks)

    async def cancel_tasks(self) -> None:
        """Cancel the MCP tasks of interrupted calls. Call it only if no runner will resume those calls."""

        async def cancel(server: str, task: str) -> None:
            with suppress(Unavailable):
                await self._running.toolhost.cancel_task(
                    self._running.turn.prefix.servers, server, task, self._running.credentials.token(server)
                )

        tasks = self.tasks.items()
        await asyncio.gather(*(cancel(c.tool.server, task) for c, task in tasks if c.tool and not c.result))

    async def _attempt(self, calls: Sequence[PlannedCall], number: int) -> None:
        if number:
            await asyncio.sleep(_PAUSES[number - 1])
        attempt = _Attempt(self, calls, number, self.may_have_started & set(calls), set(range(len(calls))))
        self.may_have_started.update(calls)
        try:
            await self._running.toolhost.call(self._group(calls), attempt)
        except Unavailable as error:
            self._lose(attempt, error)
        else:
            if attempt.open:
                self._lose(attempt, Unavailable("the toolhost left a call unanswered"))

    def _lose(self, attempt: _Attempt, lost: Unavailable) -> None:
        silence = ToolOutcome("unreached" if isinstance(lost, NotSent) else "broken", "the toolhost was lost")
        for index in sorted(attempt.open):
            self.judge(attempt, attempt.calls[index], silence, lost)

    def progress(self, call: PlannedCall, message: str) -> None:
        self._reports += 1
        if self._reports <= _MAX_PROGRESS:
            self._running.feed.tool_progress(call, message)

    def judge(
        self, attempt: _Attempt, call: PlannedCall, outcome: ToolOutcome, lost: Unavailable | None = None
    ) -> None:
        """Record the call's result, or try the call again. `lost` is given if the toolhost itself failed."""
        status, content = outcome.status, outcome.content
        in_doubt = call in attempt.repeats and call.retention != "ephemeral"
        self._statuses[call].add(status)
        self._running.tools_may_be_stale |= outcome.stale or status in ("unreached", "broken")
        if status in ("unreached", "unauthorized") and call not in attempt.repeats:
            self.may_have_started.remove(call)
        match status:
            case "ok":
                note = self._apply(call, outcome)
                timers = msgspec.convert(outcome.timers, TimerChanges) if outcome.timers else {}
                result = Returned(
                    call.id,
                    "ok",
                    content,
                    outcome.summary,
                    note,
                    ends_turn=outcome.ends_turn,
                    timers=timers,
                    changes_pages=bool(outcome.pages or outcome.invalidate),
                )
                if outcome.attachments or any(timers.values()):
                    self._storing[call] = result
                    self._retries.append(asyncio.create_task(self._complete(call, outcome)))
                else:
                    self._record_result(call, result)
            case "error" | "question" if in_doubt and (status == "error" or call.answer):
                # The repeat failed, but the earlier attempt, whose answer was lost, may have succeeded.
                self._record_result(
                    call, notes.unknown(call.id, f"its answer was lost, and a repeat got: {content}")
                )
            case "error" | "question":
                self._record_result(
                    call, Returned(call.id, status, content, outcome.summary, question=outcome.question)
                )
            case "unauthorized":
                self._retries.append(asyncio.create_task(self._with_new_token(call, attempt.number, content)))
            case "unreached" | "broken" if status == "unreached" or call.repeatable:
                # The retry is sent by itself, so that no slow call delays it.
                if attempt.number < len(_PAUSES):
                    self._retries.append(asyncio.create_task(self._attempt((call,), attempt.number + 1)))
                else:
                    self._give_up(call, outcome, lost)
            case _:
                self._record_result(call, notes.unknown(call.id, content))

    async def _complete(self, call: PlannedCall, outcome: ToolOutcome) -> None:
        """Store the result's files, check the limit on its timers, and then record the result."""
        if outcome.attachments:
            files = await self._running.files.keep(outcome.attachments, kept=call.retention != "ephemeral")
            self._storing[call] = replace(self._storing[call], files=files)
        if any(self._storing[call].timers.values()):
            self._storing[call] = await within_room(self._running, self._storing[call])
        self._record_result(call, self._storing.pop(call))

    async def _with_new_token(self, call: PlannedCall, number: int, cause: str) -> None:
        """Ask the app for the session's token again, unless the server has refused a new one already."""
        assert call.tool is not None
        sent = self._tokens_sent[call]
        try:
            replaced = call not in self._refused_once and await self._running.credentials.replace(
                call.tool.server, sent
            )
        except Unavailable as error:
            self._outage = error
            return
        if sent:
            self._refused_once.add(call)
        if replaced:
            await self._attempt((call,), number)
        else:
            self._fail(call, cause, "the person has not given access to this tool, or it has expired")

    def _fail(self, call: PlannedCall, cause: str, why_not_run: str) -> None:
        if call in self.may_have_started:
            self._record_result(call, notes.unknown(call.id, cause))
        else:
            self._record_result(call, notes.not_run(call.id, f"{why_not_run}: {cause}"))

    def _give_up(self, call: PlannedCall, outcome: ToolOutcome, lost: Unavailable | None) -> None:
        assert call.tool is not None
        worth_waiting = call.tool.idempotent and call.retention != "ephemeral" and not call.tool.optional
        if lost:
            self._outage = lost
        elif worth_waiting and self._server_is_down(call):
            self._outage = Unavailable(outcome.content, f"MCP server {call.tool.server!r} cannot be reached")
        else:
            self._fail(call, outcome.content, "the tool could not be reached")

    def _server_is_down(self, call: PlannedCall) -> bool:
        """Return True if the call's server could not be reached, so that the turn should wait for it.

        A call that also breaks its connection, after several such waits, may be what brings the server down.
        It gives False, since waiting would never end.
        """
        statuses = self._statuses[call]
        waits = self._running.claim.failures
        return "unreached" in statuses and ("broken" not in statuses or waits < _MAX_BREAKING_WAITS)

    def _group(self, calls: Sequence[PlannedCall]) -> CallGroup:
        turn = self._running.turn
        return CallGroup(
            turn.prefix.servers,
            turn.session,
            tuple(map(self._request, calls)),
            tuple(sorted(turn.skills_loaded)),
            tuple(PageRead(*read) for read in sorted(turn.pages_read.items())),
            turn.prefix.options.pseudonym_key,
            files=turn.files.all,
            tenant=turn.tenant,
            parent=turn.opened.state.parent,
        )

    def _request(self, call: PlannedCall) -> ToolRequest:
        tool = call.tool
        assert tool is not None
        self._tokens_sent[call] = token = self._running.credentials.token(tool.server)
        return ToolRequest(
            tool.server,
            tool.name,
            call.arguments,
            tool.retention,
            tool.idempotent,
            call.key,
            call_traceparent(call),
            call.answer.input if call.answer else None,
            token,
        )

    def _apply(self, call: PlannedCall, outcome: ToolOutcome) -> str:
        """Apply a call's changes to the workspace, and return a note that names the changed pages."""
        assert call.tool is not None
        prefixes = call.tool.invalidates + outcome.invalidate
        changed = self._running.pages.workspace.change(self._began, prefixes, outcome.pages)
        if not changed:
            return ""
        more = f" and {len(changed) - _PATHS_NAMED} more" if len(changed) > _PATHS_NAMED else ""
        return f"(workspace pages changed: {', '.join(changed[:_PATHS_NAMED])}{more})"
