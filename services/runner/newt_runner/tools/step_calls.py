"""`run_calls` runs a step's tool calls. Before a call with an effect starts, its intent is committed."""

import asyncio

from newt_runner.inbox import Leaving
from newt_runner.running_turn import RunningTurn
from newt_runner.tools.local_calls import LocalCalls
from newt_runner.tools.questions import objection
from newt_runner.tools.served_calls import ServedCalls
from newtcore.turn.journal import Intended, Returned, Unsent
from newtcore.turn.step import PlannedCall


async def run_calls(running: RunningTurn, calls: tuple[PlannedCall, ...]) -> None:
    """Run the calls concurrently, and record each result. A call that is interrupted gets none."""
    inbox, outward = running.inbox, calls[0].retention == "outward"
    resumed = {call for call in calls if call.intended}
    new = [call for call in calls if call.retention != "ephemeral" and not call.intended]
    if (new or any(call.answer for call in calls)) and not await _commit_intent(running, calls, new):
        return

    def interrupted() -> bool:
        if (inbox.leaving or running.delays_a_person) and all(
            call.repeatable or call.result for call in calls
        ):
            return True
        return inbox.leaving is Leaving.NOW or (inbox.cancel and not outward)

    for call in calls:
        call.started_ms = running.ms()
        running.feed.tool_started(call)
    builtins = LocalCalls(running)
    local = [asyncio.create_task(builtins.run(call)) for call in calls if call.builtin]
    served = ServedCalls(running, resumed)
    try:
        async with inbox.interrupt_if(interrupted):
            if remote := [call for call in calls if call.tool]:
                await served.run(remote)
            for task in local:
                await task
    finally:
        for task in local:
            task.cancel()
        for call in new:
            if call.result is None and call not in served.may_have_started:
                running.record(Unsent(call.id))  # The call can then still be made later, or be stopped.
    if served.tasks and (inbox.cancel or not inbox.leaving):
        await served.cancel_tasks()
    running.pages.refresh_behind(list(running.turn.pages_read))


async def _commit_intent(
    running: RunningTurn, calls: tuple[PlannedCall, ...], new: list[PlannedCall]
) -> bool:
    """Commit the intent of the `new` calls, and return True if all the calls may start."""
    answering = [call for call in calls if call.answer and not call.intended]
    # Check that an approval still holds before committing the intent, which a resuming runner would act on.
    if answering:
        await running.writer.flush()
        if refused := await _objection(running, answering):
            running.record_decided(refused)
            return False
    if new:  # A runner that resumes the turn has only this entry to tell it which calls may have run.
        running.record(Intended(tuple(call.id for call in new)))
    await running.writer.flush()
    await running.inbox.up_to_date()
    inbox, may_start, refused = running.inbox, False, None
    held = calls[0].retention == "outward" and not calls[0].by_newt and inbox.steers and running.turn.may_hold
    try:
        if not (inbox.cancel or inbox.leaving or (new and held)):
            refused = await _objection(running, answering)
            may_start = refused is None
    finally:
        for call in () if may_start else new:
            running.record(Unsent(call.id))
    if refused:
        running.record_decided(refused)
    if not may_start:
        await running.writer.flush()  # Otherwise the next runner would see the intent, and make the call.
    return may_start


async def _objection(running: RunningTurn, calls: list[PlannedCall]) -> Returned | None:
    for call in calls:
        if refused := await objection(running.store, running.claim, running.turn.opened, call):
            return refused
    return None
