"""The loop does what `Turn.next` asks for, and writes each outcome to the journal."""

from typing import assert_never

from newt_runner.model.asking import ModelCalls
from newt_runner.running_turn import HandOver, RunningTurn
from newt_runner.tools.local_calls import LocalCalls
from newt_runner.tools.step_calls import run_calls
from newtcore.turn import ending
from newtcore.turn.actions import (
    AskModel,
    CheckOutput,
    Fail,
    Finish,
    MarkAsked,
    ReadFile,
    Record,
    RunCalls,
    TakeSteers,
)
from newtcore.turn.journal import Asked, Steered


async def run_turn(running: RunningTurn, model: ModelCalls) -> Fail | None:
    """Run the turn, and return its failure if any. `Unavailable` and `HandOver` leave the turn open."""
    while True:
        await running.inbox.up_to_date()
        action = running.turn.next(bool(running.inbox.steers))
        if isinstance(action, Finish | Fail):
            if running.inbox.cancel and not running.turn.opened.compaction:
                return ending.CANCELLED
        elif not isinstance(action, Record) and (stopped := _stopped(running)):
            return stopped
        match action:
            case Finish():
                return None
            case Fail():
                return action
            case Record():
                for entry in action.entries:
                    running.record_decided(entry)
            case TakeSteers():
                running.record(steered := Steered(running.inbox.take_steers()))
                running.feed.turn_steered(steered.arrivals)
            case ReadFile():
                await model.read_file(action.file)
            case AskModel():
                if failure := await model.ask(action):
                    return failure
            case RunCalls():
                await run_calls(running, action.calls)
            case CheckOutput():
                running.record(await running.turn.output.check(LocalCalls(running).compute))
            case MarkAsked():
                running.inbox.refresh()
                await running.inbox.up_to_date()
                running.record(Asked(running.inbox.last_event))
            case _:
                assert_never(action)


def _stopped(running: RunningTurn) -> Fail | None:
    if running.inbox.cancel:
        return ending.CANCELLED
    if running.inbox.leaving:
        raise HandOver
    return ending.INTERRUPTED if running.delays_a_person else None
