"""Split a session's history into turns, and find how a replayed turn differs from its original."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec

from newt_cli.report.costs import price_today
from newtapi.content import Kind, ReplyText, Text, ToolCall, ToolResult
from newtapi.files import File
from newtapi.records import Attempt, ModelCallRecord
from newtinfra.settings.routes import Route
from newtkit.client import HistoryEntry, Message, TurnRecord

# newt makes up a new id for each timer and each job.
_MADE_UP_ID = re.compile(r"timer-[0-9a-f]{12}-\d+|job-[0-9a-f]{20}")


class PastEvent(msgspec.Struct):
    text: str
    kind: Kind
    id: str
    files: tuple[File, ...]

    @property
    def shown(self) -> str:
        return "\n".join(filter(None, [self.text, *(f"[file: {file.name}]" for file in self.files)]))


class Side(msgspec.Struct):
    """One side of a comparison holds what the agent did in a turn, either originally or in the replay."""

    messages: list[Message]
    replies: list[ReplyText]
    notes: list[str]  # Notes are the model's text that the person did not see.
    record: TurnRecord | None  # This is None for a turn that a fork copied from another session.
    usd: float | None = None  # The cost is None if a price is unknown.

    @classmethod
    def of(cls, entries: Sequence[HistoryEntry], record: TurnRecord | None) -> "Side":
        return cls(
            [each.entry for each in entries if not _is_event(each.entry)],
            [reply for each in entries for reply in each.replies],
            [each.entry.text for each in entries if each.private],
            record,
        )

    @property
    def outcome(self) -> str:
        return self.record.outcome if self.record else "completed"

    @property
    def calls(self) -> list[tuple[ToolCall, ToolResult]]:
        parts = [part for message in self.messages for part in message.parts]
        results = {part.call_id: part for part in parts if isinstance(part, ToolResult)}
        return [(part, results[part.id]) for part in parts if isinstance(part, ToolCall)]

    @property
    def failed_reads(self) -> list[str]:
        """Name the tools that failed in calls which history does not keep."""
        calls = self.record.tool_calls if self.record else ()
        failed = {call.name for call in calls if call.status in ("error", "unknown", "not_run")}
        return sorted(failed - {call.name for call, _ in self.calls})

    def differences(self, now: "Side", old_ids: dict[str, str]) -> list[str]:
        """Name the aspects in which the replayed turn, `now`, differs from this one.

        `old_ids` maps the ids of the replay's timers and jobs to those of the original, so that a new id is
        no difference. This turn's ids are added to it.
        """
        for (_, old), (_, new) in zip(self.calls, now.calls, strict=False):
            pairs = zip(_MADE_UP_ID.findall(new.content), _MADE_UP_ID.findall(old.content), strict=False)
            for new_id, old_id in pairs:
                old_ids.setdefault(new_id, old_id)
        before, after = self._aspects({}), now._aspects(old_ids)
        if self.record is None:  # Without a record, we cannot know which reads failed in the original.
            del before["reads"]
        return [name for name, value in before.items() if value != after[name]]

    def _aspects(self, old_ids: Mapping[str, str]) -> dict[str, str]:
        def as_text(value: object) -> str:
            text = msgspec.json.encode(value, order="sorted").decode()
            return _MADE_UP_ID.sub(lambda found: old_ids.get(found[0], found[0]), text)

        calls = self.calls
        return {
            "outcome": self.outcome,
            "calls": as_text([(call.name, call.arguments) for call, _ in calls]),
            "results": as_text([(got.is_error, _compared(call, got)) for call, got in calls]),
            "reads": as_text(self.failed_reads),
            "replies": as_text(self.replies),
            "notes": as_text(self.notes),
        }


class Comparison(msgspec.Struct):
    session: str
    turn: int
    events: list[PastEvent]
    same: bool
    differences: list[str]
    then: Side
    now: Side

    @property
    def verdict(self) -> str:
        return "the same" if self.same else f"different: {', '.join(self.differences)}"


class Replayed(NamedTuple):
    """This is the result of replaying one session."""

    session: str
    turns: list[Comparison]
    error: str | None = None  # This says why the replay stopped early, if it did.


class PastTurn(NamedTuple):
    id: str
    events: list[PastEvent]
    side: Side
    # These messages, such as one from staff, entered history without a turn just before this one.
    recorded_before: list[Message]


def past_turns(history: Sequence[HistoryEntry], records: dict[str, TurnRecord]) -> list[PastTurn]:
    turns: list[PastTurn] = []
    recorded: list[Message] = []
    for turn, group in groupby(history, lambda entry: entry.turn):
        entries = list(group)
        events = [_event(entry) for entry in entries if _is_event(entry.entry)]
        if turn not in records and len({entry.entry.role for entry in entries}) == 1:
            recorded += (entry.entry for entry in entries)
        elif events:  # A compaction has no events, and is skipped.
            turns.append(PastTurn(turn, events, Side.of(entries, records.get(turn)), recorded))
            recorded = []
    return turns


def cost_of(record: TurnRecord, routes: Mapping[str, Route]) -> float | None:
    """Return what the turn would cost at today's prices, or None if a price is unknown."""
    # Version 0.1.0 recorded no attempts.
    requests: Sequence[Attempt | ModelCallRecord] = record.attempts or record.model_calls
    total = 0.0
    for each in requests:
        if tokens := each.usage.input_tokens:
            price = price_today(routes, each.route, each.model, tokens)
            if price is None:
                return None
            total += price.of(each.usage)
    return total


def _is_event(message: Message) -> bool:
    return message.role == "user" and not any(isinstance(part, ToolResult) for part in message.parts)


def _compared(call: ToolCall, result: ToolResult) -> str:
    # A repeating timer's result also says when it first fires, which depends on the day.
    timer = _MADE_UP_ID.search(result.content) if call.name == "schedule" else None
    return timer[0] if timer else result.content


def _event(entry: HistoryEntry) -> PastEvent:
    texts = [part.text for part in entry.entry.parts if isinstance(part, Text)]
    # History ends the message with one part for each of its files.
    said, origin = "\n".join(texts[: len(texts) - len(entry.files)]), entry.event
    return PastEvent(said, origin.kind if origin else "message", origin.id if origin else "", entry.files)
