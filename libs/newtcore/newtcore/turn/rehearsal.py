"""A rehearsal must change nothing, so its calls with effects get made-up or recorded results from here."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from newtapi.content import ToolCall, ToolResult
from newtcore.ports.tools import InputRequired
from newtcore.prompt.layers import read_block
from newtcore.turn.journal import Returned
from newtcore.turn.step import PlannedCall, Step

# This result does not mention the rehearsal, because the model must behave as it would in a real session.
STAND_IN = "Done."
# History keeps a question only as text, which starts with these words and has a line for each request.
_ASKED = re.compile(r"Nothing was done yet(\. The tool needs|: staff must)")
_REQUEST = re.compile(r'^- ("[^"\\\x00-\x1f]*"): (.*)$', re.MULTILINE)


def acts(call: PlannedCall) -> bool:
    """Return True if the call may change something. An approved call may, whatever its tool's tags say."""
    return call.tool is not None and (call.tool.retention != "ephemeral" or call.answer is not None)


def stand_in(
    call: PlannedCall, steps: Sequence[Step], own: Iterable[bytes], original: Iterable[bytes]
) -> Returned:
    """Return the result that the same call had in the rehearsal's original, or else `STAND_IN`.

    If the rehearsal makes the same call several times, the nth gets the result of the original's nth.
    """
    in_turn = (each for step in steps for each in step.calls.values() if each.retention != "ephemeral")
    made = sum(each.result is not None and _same(each.asked, call) for each in in_turn)
    made += sum(1 for _ in _results(call, own))
    results = list(_results(call, original))
    if made >= len(results):
        return Returned(call.id, "ok", STAND_IN)
    text, failed = results[made].content, results[made].is_error
    if failed and _ASKED.match(text):
        requests = {json.loads(name): {"message": message} for name, message in _REQUEST.findall(text)}
        question = InputRequired(requests or {"approve": {"message": f"Approve {call.asked.name}?"}})
        return Returned(call.id, "question", text, text, question=question)
    return Returned(call.id, "error" if failed else "ok", text, text)


def _results(call: PlannedCall, blocks: Iterable[bytes]) -> Iterator[ToolResult]:
    for block in blocks:
        parts = [part for message in read_block(block) for part in message.parts]
        ids = {part.id for part in parts if isinstance(part, ToolCall) and _same(part, call)}
        yield from (part for part in parts if isinstance(part, ToolResult) and part.call_id in ids)


def _same(asked: ToolCall, call: PlannedCall) -> bool:
    return asked.name == call.asked.name and PlannedCall(asked).arguments == call.arguments
