"""A runner puts frames on a session's live feed through `Feed`."""

from collections.abc import Sequence
from dataclasses import dataclass

from newt_runner.clock import Clock
from newt_runner.writer import SessionWriter
from newtapi import frames
from newtapi.content import Approver, ReplyText
from newtapi.records import Attempt, TurnRecord
from newtcore.codec import excerpt
from newtcore.session.events import Arrival
from newtcore.session.questions import Question
from newtcore.turn.ending import usage_summary
from newtcore.turn.journal import Returned
from newtcore.turn.machine import Turn
from newtcore.turn.step import PlannedCall

_PROGRESS_CHARS = 1000


class Feed:
    def __init__(self, writer: SessionWriter, clock: Clock, session: str, turn: str) -> None:
        self._writer = writer
        self._clock = clock
        self._session = session
        self._turn = turn

    def _put(self, frame: frames.KnownFrame, stored: bool = True) -> bytes:
        line = frames.write_frame(frame, self._clock.now(), self._session, self._turn)
        self._writer.frame(line, stored)
        return line

    def turn_started(self, turn: Turn) -> None:
        ids = _ids(turn.arrivals)
        self._put(frames.TurnStarted(len(turn.history.outline), len(ids), ids, turn.opened.compaction))

    def turn_steered(self, arrivals: Sequence[Arrival]) -> None:
        self._put(frames.TurnSteered(len(arrivals), _ids(arrivals)))

    def tool_started(self, call: PlannedCall) -> None:
        self._put(frames.ToolStarted(call.id, call.asked.name))

    def tool_progress(self, call: PlannedCall, message: str) -> None:
        self._put(frames.ToolProgress(call.id, call.asked.name, excerpt(message, _PROGRESS_CHARS)))

    def tool_finished(self, call: PlannedCall, result: Returned) -> None:
        failed, asked = result.status != "ok", result.status == "question" or None
        self._put(frames.ToolFinished(call.id, call.asked.name, failed, result.duration_ms, asked))

    def text_delta(self, text: str) -> None:
        self._put(frames.TextDelta(text), stored=False)

    def text_reset(self) -> None:
        self._put(frames.TextReset(), stored=False)

    def reply(self, reply: ReplyText) -> None:
        self._put(frames.Reply(reply.text, reply.via))
        self._writer.hurry()  # A person waits for it.

    def approval_requested(self, question: Question, approver: Approver) -> bytes:
        return self._put(frames.ApprovalRequested(question.id, question.tool, approver))

    def timer_expired(self, arrival: Arrival) -> None:
        frame = frames.TimerExpired(arrival.event.timer_name, arrival.event.id, arrival.at)
        self._writer.frame(frames.write_frame(frame, self._clock.now(), self._session), True)

    def turn_completed(self, record: TurnRecord) -> None:
        frame = frames.TurnCompleted(
            event_ids=record.event_ids,
            compaction=record.compaction,
            model_calls=len(record.model_calls),
            tool_calls=len(record.tool_calls),
            usage=frames.TurnUsage(**usage_summary(record.usage)),
            duration_ms=record.duration_ms,
            replied=record.replied,
        )
        self._put(frame)

    def turn_failed(
        self, code: str, error: str, will_retry: bool, event_ids: tuple[str, ...], compaction: bool
    ) -> None:
        self._put(frames.TurnFailed(code, error, will_retry, event_ids, compaction))


def _ids(arrivals: Sequence[Arrival]) -> tuple[str, ...]:
    return tuple(arrival.event.id for arrival in arrivals)


@dataclass
class TextToFeed:
    """This `ModelListener` puts the text of one model call on the feed."""

    feed: Feed
    has_started: bool = False
    has_text: bool = False

    def started(self) -> None:
        self.has_started = True

    def text(self, delta: str) -> None:
        self.has_text = True
        self.feed.text_delta(delta)

    def reset(self) -> None:
        if self.has_text:
            self.has_text = False
            self.feed.text_reset()

    def attempt(self, attempt: Attempt) -> None:
        """Ignore the attempt, because the feed shows none."""
