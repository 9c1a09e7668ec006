"""A step is one answer of the model, together with the result of each call in it."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from newtapi.content import Text, ToolCall, ToolResult
from newtapi.context import Retention
from newtcore.builtins.base import Builtin
from newtcore.builtins.checkpoint import Checkpoint
from newtcore.builtins.end_turn import EndTurn
from newtcore.codec import JsonObject, excerpt
from newtcore.files.naming import marker
from newtcore.ports.tools import Tool
from newtcore.prompt.messages import Message, Reasoning
from newtcore.turn.approvals import AcceptedAnswer
from newtcore.turn.journal import Replied, Returned

_KEPT_CHARS = 500
_MARK_CHARS = 100  # A batch allows each result this much extra, for the mark that says it was cut.
_CUT = "\n[cut: the reply reached its length limit]"
_TAKEN_BACK = (
    "\n\n(The text that you wrote in this step was taken back, because a call did not succeed. The person "
    "has not seen it. Say again whatever is still true and needed.)"
)


@dataclass(slots=True, eq=False)
class PlannedCall:
    asked: ToolCall  # This is the call as the model wrote it.
    retention: Retention = "ephemeral"
    builtin: Builtin | None = None
    tool: Tool | None = None
    key: str = ""
    answer: AcceptedAnswer | None = None
    replays: bool = False  # It repeats the key and the answer of a call whose outcome was unknown.
    reopens: bool = True  # If the call does not run, the question that it answers is open again.
    only_reads: bool = False
    refusal: str | None = None  # If it is set, the call will not run, and this says why.
    inner: list["PlannedCall"] = field(default_factory=list)  # A batch holds these calls.
    duplicates: "PlannedCall | None" = None  # This earlier call is identical, so this one gets its result.
    intended: bool = False
    started_ms: int | None = None  # This runner started the call at that time.
    result: Returned | None = None

    @property
    def id(self) -> str:
        return self.asked.id

    @property
    def arguments(self) -> JsonObject:
        """Return the arguments as the server gets them."""
        return {key: value for key, value in self.asked.arguments.items() if key != "_input"}

    @property
    def by_newt(self) -> bool:
        """Return True if newt itself makes the call, to send an answer that came through the API."""
        return self.answer is not None and self.answer.arrival is not None

    @property
    def repeatable(self) -> bool:
        return self.tool is None or self.tool.repeatable  # A built-in has no effect before the commit.

    @property
    def is_reply(self) -> bool:
        return self.tool is not None and bool(self.tool.reply)

    @property
    def succeeded(self) -> bool:
        return self.result is not None and self.result.status == "ok"

    @property
    def may_have_acted(self) -> bool:
        return self.result is not None and self.result.status in ("ok", "unknown")

    @property
    def failed_unexpectedly(self) -> bool:
        """Return True if the call did not succeed, and the model may have been counting on its effect."""
        status = self.result.status if self.result else "ok"
        return status == "question" or (status != "ok" and not self.only_reads)


class Step:
    def __init__(self, replied: Replied, calls: list[PlannedCall]) -> None:
        self.replied = replied
        self.is_written_call = False  # Its text is only a tool call, written as markup.
        self.is_output = False  # Its text is meant as a typed result, and not for the person.
        self.checksums = (0, 0, 0)  # These are the checksums of the prefix that the model saw.
        self._asked = calls
        self.by_newt = any(call.by_newt for call in calls)  # If it is true, the step had no model call.
        self.calls = {leaf.id: leaf for call in calls for leaf in call.inner or (call,)}
        self._unanswered = dict(self.calls)
        self.texts = [part for part in replied.reply.parts if isinstance(part, Text)]
        if self.texts and replied.reply.stop == "cut":  # Half a sentence must not pass for an answer.
            self.texts[-1] = replace(self.texts[-1], text=self.texts[-1].text + _CUT)

    def unanswered(self) -> list[PlannedCall]:
        return list(self._unanswered.values())

    def answer(self, result: Returned) -> None:
        self.calls[result.call_id].result = result
        self._unanswered.pop(result.call_id, None)

    @property
    def has_all_results(self) -> bool:
        return not self._unanswered

    @property
    def reply_is_kept(self) -> bool:
        """Return whether history will hold the model's reply unchanged, provided that its calls succeed."""
        if any(call.retention == "ephemeral" for call in self._asked):
            return False
        return not any(isinstance(part, Reasoning) for part in self.replied.reply.parts)

    @property
    def went_wrong(self) -> bool:
        return any(call.failed_unexpectedly for call in self.calls.values())

    @property
    def taken_back(self) -> bool:
        """Return True if the step's text must reach nobody, for example because one of its calls failed."""
        failed = any(call.failed_unexpectedly and not call.only_reads for call in self.calls.values())
        return failed or self.is_written_call or self.replied.reply.stop == "refused"

    @property
    def acted_outward(self) -> bool:
        return any(call.retention == "outward" and call.may_have_acted for call in self.calls.values())

    @property
    def only_reasoning(self) -> bool:
        """Return True if reasoning used up the model's output tokens before any text or call."""
        return self.replied.reply.stop == "cut" and not self.texts and not self.calls

    @property
    def ends_turn(self) -> bool:
        """Return True if the step succeeded, and one of its tools or results has `newt/ends_turn`."""
        return not self.went_wrong and any(
            call.succeeded and call.tool and call.result and (call.tool.ends_turn or call.result.ends_turn)
            for call in self.calls.values()
        )

    @property
    def closing(self) -> EndTurn | Checkpoint | None:
        """Return the call that ends the turn with this step, if one does."""
        for call in self.calls.values():
            if isinstance(call.builtin, EndTurn | Checkpoint) and call.refusal is None:
                return None if self.went_wrong else call.builtin
        return None

    def results(self, limit: int, text_is_public: bool) -> Message:
        """Return the results as the model reads them, once every call has one."""
        results = [_batched(call, limit) if call.inner else _shown(call) for call in self._asked]
        if text_is_public and self.texts and self.taken_back:
            results[-1] = replace(results[-1], content=results[-1].content + _TAKEN_BACK)
        return Message("user", tuple(results))

    def kept(self, text: bool, private: bool) -> list[Message]:
        """Return the messages for history: the text, and each call that has effects with its short result."""
        done = [(c.asked, c.result) for c in self.calls.values() if c.result and c.retention != "ephemeral"]
        said = (*(self.texts if text else ()), *(asked for asked, _ in done))
        results = tuple(_summarised(result) for _, result in done)
        sent = {call.id: name for call in self.calls.values() if (name := _reply_argument(call))}
        own = Message("assistant", said, private=private and text and bool(self.texts), sent=sent)
        return [message for message in (own, Message("user", results)) if message.parts]


def _reply_argument(call: PlannedCall) -> str | None:
    """Return the name of the argument whose text the call has sent to the person, if it has sent any."""
    if call.tool and call.is_reply and call.succeeded and not call.duplicates:
        text = call.arguments.get(call.tool.reply)
        return call.tool.reply if isinstance(text, str) and text.strip() else None
    return None


def _shown(call: PlannedCall) -> ToolResult:
    result = call.result
    assert result is not None
    content = f"{result.content}\n{result.note}" if result.note else result.content
    return ToolResult(call.id, content, result.status != "ok")


def _batched(batch: PlannedCall, limit: int) -> ToolResult:
    results = [_shown(call) for call in batch.inner]
    limit = _fair_share(sorted(len(result.content) for result in results), limit + _MARK_CHARS * len(results))
    content = "\n\n".join(
        f"[{index}] {call.asked.name}{' (error)' * result.is_error}:\n{excerpt(result.content, limit)}"
        for index, (call, result) in enumerate(zip(batch.inner, results, strict=True))
    )
    return ToolResult(batch.id, content, all(result.is_error for result in results))


def _fair_share(sizes: list[int], room: int) -> int:
    """Return the size limit for each result. Room that small results do not need goes to the larger ones."""
    for index, size in enumerate(sizes):
        if size > (share := room // (len(sizes) - index)):
            return share
        room -= size
    return sizes[-1]


def _summarised(result: Returned) -> ToolResult:
    content = excerpt(result.content, _KEPT_CHARS) if result.summary is None else result.summary
    content = "\n".join([content, *map(marker, result.files)])
    return ToolResult(result.call_id, content, result.status != "ok")
