"""Make a group of MCP calls, and decide which of them may be made again when a connection fails."""

import asyncio
from collections.abc import Callable, Sequence

from newt_runner.frames import Feed
from newt_runner.pages import Pages
from newt_runner.telemetry import call_traceparent
from newtcore import notes
from newtcore.errors import NotSent, Unavailable
from newtcore.journal import Returned
from newtcore.pages import PageRead
from newtcore.step import Call
from newtcore.tools import CallGroup, Toolhost, ToolOutcome, ToolRequest
from newtcore.turn import Turn

_PAUSES = (0, 0.1, 0.5, 1.5)  # before each attempt
_PATHS_NAMED = 50


class ServedCalls:
    def __init__(
        self,
        turn: Turn,
        pages: Pages,
        feed: Feed,
        settle: Callable[[Call, Returned], None],
        resumed: set[Call],
    ) -> None:
        """`resumed` are the calls that an earlier owner may have made."""
        self.may_have_started = resumed
        self.troubled = False  # a connection failed
        self._turn = turn
        self._pages = pages
        self._began = pages.workspace.clock
        self._feed = feed
        self._settle = settle
        self._flying: Sequence[Call] = ()
        self._first_time: set[Call] = set()  # of those, the ones that no earlier attempt can have started
        self._setbacks: dict[Call, ToolOutcome] = {}

    async def run(self, toolhost: Toolhost, calls: Sequence[Call]) -> None:
        """Settle every call, or raise `Unavailable` for the turn to wait and resume with the same keys."""
        lost = None
        for pause in _PAUSES:
            if pause:
                await asyncio.sleep(pause)
            lost = await self._attempt(toolhost, calls)
            if not (calls := [call for call in calls if call.result is None]):
                return
        if lost:
            raise lost
        for call in calls:
            self._give_up(call, self._setbacks[call])

    async def _attempt(self, toolhost: Toolhost, calls: Sequence[Call]) -> Unavailable | None:
        """Gives the error, if the toolhost itself failed."""
        self._flying, self._setbacks, lost = calls, {}, None
        self._first_time = set(calls) - self.may_have_started
        self.may_have_started.update(calls)
        try:
            await toolhost.call(self._group(calls), self)
        except Unavailable as error:
            lost = error
        silence = ToolOutcome("unreached" if isinstance(lost, NotSent) else "broken", "the toolhost was lost")
        for index, call in enumerate(calls):
            if call.result is None and call not in self._setbacks:
                self.finished(index, silence)
        return lost

    def _give_up(self, call: Call, outcome: ToolOutcome) -> None:
        if outcome.status == "unreached" and call.retention == "outward":
            assert call.tool is not None
            raise Unavailable(outcome.content, f"MCP server {call.tool.server!r} cannot be reached")
        if call in self.may_have_started:
            self._settle(call, notes.unknown(call.id, outcome.content))
        else:
            failure = f"The tool could not be reached: {outcome.content}"
            self._settle(call, Returned(call.id, "error", failure))

    def _group(self, calls: Sequence[Call]) -> CallGroup:
        turn = self._turn
        return CallGroup(
            turn.prefix.servers,
            turn.session,
            tuple(map(self._request, calls)),
            tuple(sorted(turn.skills_loaded)),
            tuple(PageRead(*read) for read in sorted(turn.pages_read.items())),
        )

    def _request(self, call: Call) -> ToolRequest:
        tool = call.tool
        assert tool is not None
        return ToolRequest(
            tool.server,
            tool.name,
            call.arguments,
            tool.retention,
            tool.idempotent,
            call.key,
            call_traceparent(call),
            call.grant.input if call.grant else None,
        )

    def progress(self, index: int, message: str) -> None:
        self._feed.tool_progress(self._flying[index], message)

    def finished(self, index: int, outcome: ToolOutcome) -> None:
        call = self._flying[index]
        self.troubled |= outcome.status in ("unreached", "broken")
        match outcome.status:
            case "ok":
                note = self._apply(call, outcome)
                self._settle(call, Returned(call.id, "ok", outcome.content, outcome.summary, note))
            case "error" | "question":
                result = Returned(
                    call.id, outcome.status, outcome.content, outcome.summary, question=outcome.question
                )
                self._settle(call, result)
            case "unreached":
                self._setbacks[call] = outcome
                if call in self._first_time:
                    self.may_have_started.remove(call)
            case "broken" if call.repeatable:
                self._setbacks[call] = outcome
            case "broken" | "unknown":
                self._settle(call, notes.unknown(call.id, outcome.content))

    def _apply(self, call: Call, outcome: ToolOutcome) -> str:
        """Bring the workspace in line with a call's effect, and say what changed."""
        assert call.tool is not None
        prefixes = call.tool.invalidates + outcome.invalidate
        changed = self._pages.workspace.change(self._began, prefixes, outcome.pages)
        if not changed:
            return ""
        more = f" and {len(changed) - _PATHS_NAMED} more" if len(changed) > _PATHS_NAMED else ""
        return f"(workspace pages changed: {', '.join(changed[:_PATHS_NAMED])}{more})"
