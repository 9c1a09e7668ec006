"""Void a run in which the mocks did not see exactly the scripted work."""

from collections import Counter
from collections.abc import Sequence

from bench.yardstick.mocks.script import MCP_CALLS, STEPS, AppStats, ModelStats
from bench.yardstick.rig.driver import Turn
from bench.yardstick.rig.procs import Failure


def audit(turns: Sequence[Turn], model: ModelStats, app: AppStats, keyed_sends: bool) -> None:
    faults = [f"{fault} ({count} times)" for fault, count in model.faults.items()]
    counts = [
        ("model calls", model.requests, len(STEPS)),
        ("POST /turn", app.calls.get("turn", 0), 1),
        *((f"calls of {tool}", app.calls.get(tool, 0), each) for tool, each in MCP_CALLS.items()),
    ]
    for what, seen, each in counts:
        if seen != each * len(turns):
            faults.append(f"{seen} {what}, expected {each * len(turns)}")
    sent = Counter(send.marker for send in app.sends)
    if wrong := [turn.marker for turn in turns if sent[turn.marker] != 1]:
        faults.append(f"{len(wrong)} turns did not send exactly once, such as {wrong[0]}")
    completed = {turn.marker: turn.completed for turn in turns}
    if any(send.at > completed.get(send.marker, 0) for send in app.sends):
        faults.append("a message was sent after its turn was reported complete")
    if keyed_sends and len({send.key for send in app.sends} - {None}) != len(app.sends):
        faults.append("sends lack distinct idempotency keys")
    if faults:
        raise Failure("; ".join(faults))
