"""Make a group of MCP calls, and decide which of them may be made again when a connection fails."""

import asyncio
import zlib
from collections.abc import Callable, Sequence

from newt_runner.frames import Feed
from newt_runner.pages import Pages
from newtcore import notes
from newtcore.errors import Unavailable
from newtcore.journal import Returned
from newtcore.pages import PageRead
from newtcore.step import Call
from newtcore.tools import CallGroup, Toolhost, ToolOutcome, ToolRequest
from newtcore.turn import Turn

_PAUSES = (0, 0.1, 0.5, 1.5)  # before each attempt
_PATHS_NAMED = 50


class NeverSent(Unavailable):
    """An outward call could not reach its server, on any attempt."""


class ServedCalls:
    def __init__(
        self, turn: Turn, pages: Pages, feed: Feed, settle: Callable[[Call, Returned], None]
    ) -> None:
        self._turn = turn
        self._pages = pages
        self._feed = feed
        self._settle = settle
        self._flying: Sequence[Call] = ()
        self._setbacks: dict[Call, ToolOutcome] = {}
        self._may_have_started: set[Call] = set()

    async def run(self, toolhost: Toolhost, calls: Sequence[Call]) -> None:
        """Settle every call, or raise `Unavailable` for the turn to wait and resume with the same keys."""
        lost: Unavailable | None = None
        for pause in _PAUSES:
            if pause:
                await asyncio.sleep(pause)
            self._flying, self._setbacks, lost = calls, {}, None
            try:
                await toolhost.call(self._group(calls), self)
            except Unavailable as error:
                lost = error
            for index, call in enumerate(calls):
                if call.result is None and call not in self._setbacks:
                    self.finished(index, ToolOutcome("broken", "the connection to the toolhost was lost"))
            if not (calls := [call for call in calls if call.result is None]):
                return
        if lost:
            raise lost
        for call in calls:
            self._give_up(call, self._setbacks[call])

    def _give_up(self, call: Call, outcome: ToolOutcome) -> None:
        if outcome.status == "unreached" and call.retention == "outward":
            raise (Unavailable if call in self._may_have_started else NeverSent)(outcome.content)
        if call in self._may_have_started:
            self._settle(call, notes.unknown(call.id, outcome.content))
        else:
            self._settle(
                call, Returned(call.id, "error", f"The tool could not be reached: {outcome.content}")
            )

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
        span = 1 << 63 | zlib.crc32(call.id.encode())
        return ToolRequest(
            tool.server,
            tool.name,
            call.arguments,
            tool.retention,
            tool.idempotent,
            call.key,
            f"00-{self._turn.opened.turn.replace('-', '')}-{span:016x}-01",
            call.grant.input if call.grant else None,
        )

    def progress(self, index: int, message: str) -> None:
        self._feed.tool_progress(self._flying[index], message)

    def finished(self, index: int, outcome: ToolOutcome) -> None:
        call = self._flying[index]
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
            case "broken" if call.repeatable:
                self._setbacks[call] = outcome
                self._may_have_started.add(call)
            case "broken" | "unknown":
                self._settle(call, notes.unknown(call.id, outcome.content))

    def _apply(self, call: Call, outcome: ToolOutcome) -> str:
        """Bring the workspace in line with a call's effect, and say what changed."""
        assert call.tool is not None
        stale = self._pages.workspace.invalidate(call.tool.invalidates + outcome.invalidate)
        self._pages.workspace.put(outcome.pages)
        changed = sorted({*stale, *(page.path for page in outcome.pages)})
        if not changed:
            return ""
        more = f" and {len(changed) - _PATHS_NAMED} more" if len(changed) > _PATHS_NAMED else ""
        return f"(workspace pages changed: {', '.join(changed[:_PATHS_NAMED])}{more})"
