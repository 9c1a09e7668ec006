"""Run a past turn again in a new session.

The events that are sent again include the original session's timers and its children's reports. The new
session must not also take the ones that it causes itself, so it is paused except while a turn starts.

Every request that can create a session says whether it is a rehearsal. Otherwise a rehearsal that
somebody deleted during the replay would come back as a live session, whose tools run for real.
"""

import asyncio
import json
from collections.abc import Sequence
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

from newt_cli.replay.comparison import PastEvent, PastTurn, Side
from newtapi.files import File
from newtcore.errors import Unavailable
from newtcore.session.events import CHILD_PREFIX
from newtcore.session.questions import ANSWER_PREFIX
from newtkit.client import Message, Session, TurnFailed


async def run_again(
    source: Session, session: Session, turn: PastTurn, number: int, timeout: float, rehearsal: bool
) -> Side:
    # An event with a schema has its turn to itself.
    schema = turn.side.record.output_schema if turn.side.record else None
    try:
        async with asyncio.timeout(timeout):
            await _record_messages(session, turn.recorded_before, rehearsal)
            # The session is paused until all events are in, so that one turn takes them, as before.
            before = await session.pause(rehearsal=rehearsal)
            if before.pending_events or before.scheduled_events:
                # Timers that are due later stay for now, since a later turn may want to unschedule them.
                await withdraw_own_events(session, due_by=datetime.now(UTC) + timedelta(seconds=timeout))
            for place, event in enumerate(turn.events):
                # A live tool must never get an approval that a person gave for another call.
                last = await _answer(session, event, turn.side) if rehearsal else None
                if last is None:
                    last = f"replay-{number}.{place}"
                    files = [await _copy(file, source, session, rehearsal) for file in event.files]
                    await session.send(
                        event.text,
                        id=last,
                        kind=event.kind,
                        files=files,
                        output_schema=schema,
                        rehearsal=rehearsal,
                    )
            assert last is not None
            await _start_turn(session, last, before.live_seq, rehearsal)
            end = await session.wait(last, before.live_seq, outages=False)
    except TurnFailed as failure:
        end = failure.frame
        if end.will_retry:
            raise Unavailable(f"{end.error}. The replay has stopped") from None
    except TimeoutError:
        raise Unavailable(f"a turn did not end in {timeout:g} s. --timeout gives it longer") from None
    entries = await session.history(after=before.history_entries - 1)
    async for record in session.turns(page_size=5):
        if record.turn == end.turn:
            return Side.of([entry for entry in entries if entry.turn == end.turn], record)
    raise Unavailable("the new session was deleted during the replay")


async def withdraw_own_events(session: Session, due_by: datetime | None = None) -> None:
    """Remove the timers that the new session has set, and the reports of its children."""
    for state in ("scheduled", "pending"):
        async for event in session.events(state):
            due = event.deliver_at and (due_by is None or event.deliver_at <= due_by)
            if due or event.id.startswith(CHILD_PREFIX):
                await session.withdraw(event.id)


async def _copy(file: File, source: Session, session: Session, rehearsal: bool) -> str:
    data = await source.download(file.id)
    return (await session.upload(data, name=file.name, media_type=file.media_type, rehearsal=rehearsal)).id


async def _answer(session: Session, event: PastEvent, then: Side) -> str | None:
    """If the event answered a question that the replay has asked again, give the same answer.

    Return the id of the answer's event, or None if there was nothing to answer.
    """
    if not event.id.startswith(ANSWER_PREFIX):
        return None
    approvals = await session.approvals()
    for call, _ in then.calls:
        for approval in approvals:
            if (approval.tool, approval.arguments) == (call.name, call.arguments):
                # The event's second line holds the person's answers. History keeps none from staff.
                given = json.loads(event.text.partition("own words, not the application's:\n")[2] or "{}")
                await session.answer(approval.id, {name: given.get(name, {}) for name in approval.requests})
                return ANSWER_PREFIX + approval.id
    return None


async def _start_turn(session: Session, event_id: str, after: int, rehearsal: bool) -> None:
    """Resume the session until a turn takes the event or meets an outage, and then pause it again."""
    try:
        await session.resume()
        async with aclosing(session.live(after)) as frames:
            async for frame in frames:
                if event_id in frame.event_ids or (frame.code == "unavailable" and not frame.compaction):
                    return
    finally:
        await session.pause(rehearsal=rehearsal)


async def _record_messages(session: Session, messages: Sequence[Message], rehearsal: bool) -> None:
    # Nothing can be recorded during a compaction, which may have followed the last turn.
    while messages and (await session.pause(rehearsal=rehearsal)).running:
        await asyncio.sleep(0.1)
    for message in messages:
        await session.record(message.text, role=message.role, rehearsal=rehearsal)
