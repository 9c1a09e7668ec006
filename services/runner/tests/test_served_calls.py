"""After failed attempts at a call, the turn waits or the model is told."""

from types import SimpleNamespace

import pytest

from newt_runner.context.pages import Pages
from newt_runner.tools import served_calls
from newt_runner.tools.credentials import Credentials
from newtcore.errors import Unavailable
from newtcore.ports.tools import ToolOutcome
from support.turns import Played, call

DOWN, CUT = "unreached", "broken"


async def result_of(tool, statuses, waits):
    played, settled = Played(), []
    played.reply(call(tool))

    async def answer(group, listener):
        listener.finished(0, ToolOutcome(statuses.pop(0), "why"))

    running = SimpleNamespace(
        turn=played.turn,
        pages=Pages(None, ()),
        toolhost=SimpleNamespace(call=answer),
        record_result=lambda _, result: settled.append(result),
        claim=SimpleNamespace(failures=waits, rehearsal=False),
        credentials=Credentials(None, {}),
        tools_may_be_stale=False,
    )
    served = served_calls.ServedCalls(running, set())
    try:
        await served.run(played.calls)
    except Unavailable:
        return "wait"
    return settled[0].status


@pytest.mark.parametrize(
    ("tools", "statuses", "waits", "expected"),
    [
        ("send upsert", [DOWN] * 4, 100, "wait"),
        ("send upsert", [CUT, DOWN, DOWN, DOWN], 0, "wait"),
        ("send upsert", [DOWN, DOWN, DOWN, CUT], 0, "wait"),  # The server came up, and went down again.
        ("send upsert", [CUT] * 4, 0, "unknown"),  # The server lists its tools, and only this call fails.
        ("send upsert", [CUT, DOWN, DOWN, DOWN], 5, "unknown"),  # The call crashes the server each time.
        ("book lookup", [DOWN] * 4, 0, "not_run"),
    ],
)
async def test_an_idempotent_write_waits_out_an_outage_that_it_did_not_cause(
    monkeypatch, tools, statuses, waits, expected
):
    monkeypatch.setattr(served_calls, "_PAUSES", (0, 0, 0))
    monkeypatch.setattr(served_calls, "call_traceparent", lambda call: "")
    for tool in tools.split():
        assert await result_of(tool, list(statuses), waits) == expected
