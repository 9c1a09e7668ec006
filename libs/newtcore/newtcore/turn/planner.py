"""The planner decides what each of a model's calls is, whether it may run, and its idempotency key."""

import re
from collections.abc import Hashable

from msgspec.structs import replace

from newtapi.content import ToolCall
from newtcore import builtins
from newtcore.builtins import parse_builtin
from newtcore.builtins.batch import Batch
from newtcore.builtins.checkpoint import Checkpoint
from newtcore.builtins.end_turn import EndTurn
from newtcore.codec import excerpt
from newtcore.errors import Invalid
from newtcore.ports.model import ModelReply
from newtcore.ports.tools import Tool
from newtcore.prompt.compaction import check_checkpoint
from newtcore.prompt.history import History
from newtcore.prompt.prefix import Prefix
from newtcore.turn.approvals import AcceptedAnswer, Approvals, check_replay
from newtcore.turn.journal import Opened
from newtcore.turn.step import PlannedCall

_USABLE_ID = re.compile(r"[!-~]{1,128}")
_INNER_ID = re.compile(r"\.\d+$")
_RANDOM_ID_LENGTH = 16
_STOPPED = {
    "cut": "your reply was cut off at its length limit, so its calls may be incomplete. Be briefer",
    "refused": "the provider stopped your reply",
}
_NOT_AGAIN = (
    "the outcome of the same call is unknown, and a repeat could take effect twice. Check whether it did. "
    "If you cannot tell, say so to the person"
)


def answer_call_id(turn: str, number: int) -> str:
    """Return the id of the call that sends an answer from the API. A turn numbers its answers from zero."""
    return f"call_{turn[-12:]}_answer_{number}"


class Planner:
    def __init__(self, session: str, prefix: Prefix, history: History, opened: Opened) -> None:
        self.approvals = Approvals(opened.state.questions, prefix.options.approvals, opened.format == 1)
        self._carried_out: list[PlannedCall] = []
        self._writes: list[PlannedCall] = []
        self._unknown: list[PlannedCall] = []  # Nobody knows whether these earlier writes took effect.
        self._outward: dict[Hashable, PlannedCall] = {}  # These are the outward calls of the current step.
        self._prefix = prefix
        self._history = history
        self._opened = opened
        self._key_stem = f"{prefix.agent}/{session}:{opened.turn}:"
        self._ids = {_INNER_ID.sub("", used) for used in history.call_ids()}

    def with_unique_ids(self, reply: ModelReply, number: int) -> ModelReply:
        """Replace call ids that are not unique.

        Idempotency keys are made from them, and some hosts reuse ids.
        """
        # After a compaction we cannot see all earlier ids, so keep only an id that is long enough to be
        # random.
        shortest = _RANDOM_ID_LENGTH if self._history.checkpoint else 1
        parts, seen = list(reply.parts), set()
        for index, part in enumerate(parts):
            if isinstance(part, ToolCall):
                taken = part.id in self._ids or part.id in seen or _INNER_ID.search(part.id)
                if taken or len(part.id) < shortest or not _USABLE_ID.fullmatch(part.id):
                    parts[index] = replace(part, id=f"call_{self._opened.turn[-12:]}_{number}_{index}")
                seen.add(part.id)
        return replace(reply, parts=tuple(parts))

    def plan(self, reply: ModelReply) -> list[PlannedCall]:
        calls = []
        self._outward = {}
        self._unknown = _still_unknown(self._writes)
        for index, part in enumerate(reply.parts):
            if isinstance(part, ToolCall):
                self._ids.add(part.id)
                if reply.stop != "complete":
                    calls.append(PlannedCall(part, refusal=_STOPPED[reply.stop]))
                elif index in reply.malformed:
                    why = "its arguments were not a JSON object"
                    calls.append(PlannedCall(part, refusal=why, only_reads=self._only_reads(part.name)))
                else:
                    calls.append(self._call(part))
        return calls

    def carry_out(self, answer: AcceptedAnswer) -> PlannedCall:
        """Plan the call that sends an answer from the API, with the arguments that were asked about."""
        question = answer.question
        call_id = answer_call_id(self._opened.turn, len(self._carried_out))
        asked = ToolCall(call_id, question.tool, question.arguments)
        call = PlannedCall(asked, "durable", key=self._key_stem + call_id, answer=answer)
        if tool := self._prefix.tools.get(question.tool):
            call.tool, call.retention = tool, tool.retention
            posted = answer.arrival and answer.arrival.event.answer
            if self.approvals.approver(tool.approval) == "staff" and not (posted and posted.staff):
                call.refusal = "only staff may now approve this. Call it again, so that they are asked"
                call.reopens = False
        else:
            call.refusal = "the tool is not available now, so the question is open again"
        self._carried_out.append(call)
        return call

    def _only_reads(self, name: str) -> bool:
        if tool := self._prefix.tools.get(name):
            return tool.retention == "ephemeral"
        return name in self._prefix.builtin_names and name not in builtins.DURABLE and name != "batch"

    def _call(self, asked: ToolCall) -> PlannedCall:
        call = PlannedCall(asked, key=self._key_stem + asked.id, only_reads=self._only_reads(asked.name))
        try:
            if tool := self._prefix.tools.get(asked.name):
                call.tool, call.retention = tool, tool.retention
                self._served(call, tool)
            elif asked.name in self._prefix.builtin_names:
                self._builtin(call)
            else:
                raise Invalid(f"there is no tool named {excerpt(asked.name, 100)!r}")
        except Invalid as refusal:
            call.refusal = str(refusal)
        return call

    def _served(self, call: PlannedCall, tool: Tool) -> None:
        if call.retention == "outward" and self._opened.compaction:
            call.retention, call.only_reads = "ephemeral", True
            raise Invalid("nothing can be sent while history is being compacted")
        # Version 0.1.0 ran a duplicate under its own key, and turns that it opened must go on doing so.
        if call.retention == "outward" and self._prefix.format > 1:
            original = self._outward.setdefault((tool.name, _hashable(call.asked.arguments)), call)
            if original is not call:
                call.duplicates = original
                return
        name, arguments, given = call.asked.name, call.arguments, call.asked.arguments.get("_input")
        for first in self._carried_out:
            made = first.result and first.result.status in ("ok", "error", "unknown")
            if made and (first.asked.name, first.arguments) == (name, arguments):
                # History keeps the first call, so it need not keep this one.
                call.duplicates, call.retention = first, "ephemeral"
                return
        if earlier := self._in_doubt(call):
            if not call.repeatable:
                raise Invalid(_NOT_AGAIN)
            call.key = earlier.key  # With two keys, the effect could happen once under each.
        if earlier and earlier.answer and not self.approvals.find(name, arguments):
            check_replay(earlier.answer, given)
            call.answer, call.replays, call.reopens = earlier.answer, True, False
        else:
            call.answer = self.approvals.take(name, arguments, given, tool.approval)

    def _in_doubt(self, call: PlannedCall) -> PlannedCall | None:
        """Return an earlier, identical call that may or may not have had its effect, if there is one.

        This call is remembered too, so that later ones can be compared with it.
        """
        # Version 0.1.0 repeated a durable call under a new key, and turns that it opened must go on doing so.
        if call.retention == "ephemeral" or (call.retention == "durable" and self._prefix.format == 1):
            return None
        self._writes.append(call)
        same = (c for c in reversed(self._unknown) if c.tool is call.tool and c.arguments == call.arguments)
        return next(same, None)

    def _builtin(self, call: PlannedCall) -> None:
        name = call.asked.name
        if name in builtins.DURABLE:
            call.retention = "durable"
        match builtin := parse_builtin(name, call.asked.arguments):
            case Batch():
                call.inner = self._unpacked(call.id, builtin)
            case Checkpoint() if not self._opened.compaction:
                call.refusal = "checkpoint is only for when you are told that history is being compacted"
            case Checkpoint():
                check_checkpoint(builtin, self._history.checkpoint, self._prefix.bootstrap.history_budget)
            case EndTurn() if self._opened.compaction:
                call.refusal = "a compaction ends when you call checkpoint"
        call.builtin = builtin

    def _unpacked(self, batch_id: str, batch: Batch) -> list[PlannedCall]:
        names = [call.name for call in batch.calls]
        if {"batch", "end_turn", "checkpoint"}.intersection(names):
            raise Invalid("a batch cannot hold batch, end_turn or checkpoint")
        tools = [self._prefix.tools.get(name) for name in names]
        if sum(tool is not None and tool.retention == "outward" for tool in tools) > 1:
            raise Invalid("a batch can hold at most one call that acts on the outside world")
        return [
            self._call(ToolCall(f"{batch_id}.{index}", call.name, call.arguments))
            for index, call in enumerate(batch.calls)
        ]


def _still_unknown(writes: list[PlannedCall]) -> list[PlannedCall]:
    """Return the calls with an unknown outcome, except those whose repeat under the same key succeeded."""
    unknown: list[PlannedCall] = []
    for write in writes:
        if write.result and write.result.status == "unknown":
            unknown.append(write)
        elif write.succeeded:
            unknown = [other for other in unknown if other.key != write.key]
    return unknown


def _hashable(value: object) -> Hashable:
    """Turn a JSON value into a dictionary key. Equal values give equal keys."""
    if isinstance(value, dict):
        return frozenset((name, _hashable(inner)) for name, inner in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
