"""This module explains why a model call did not read its prompt from the host's cache."""

import zlib
from datetime import timedelta

from msgspec.structs import replace

from newtapi.records import MissCause, ModelCallRecord
from newtcore.prompt.layers import text_of
from newtcore.session.pace import SHORT_CACHE_LIFE
from newtcore.session.state import Fingerprint
from newtcore.turn.machine import Turn

_HIT = 0.85  # Reading this share of the reusable tokens counts as a hit, since hosts round down.


def explain(turn: Turn) -> tuple[tuple[ModelCallRecord, ...], Fingerprint | None]:
    """Return a record of each model call, and the fingerprint for the next turn's first call to match."""
    records: list[ModelCallRecord] = []
    before = carried = turn.opened.state.last_call
    pinned, checkpoint = zlib.crc32(turn.opened.pinned.encode()), zlib.crc32(turn.history.checkpoint_block)
    for number, step in enumerate(turn.steps):
        if step.by_newt:
            continue
        replied, reply = step.replied, step.replied.reply
        now = Fingerprint(
            turn.opened.at + timedelta(milliseconds=replied.start_ms),
            *step.checksums,
            pinned,
            checkpoint,
            f"{reply.route}/{reply.model}",
            replied.effort,
            reply.usage.input_tokens,
        )
        miss = _cause(before, now, reply.usage.cached_tokens, number in turn.shortened_at)
        records.append(
            ModelCallRecord(
                replied.start_ms,
                replied.duration_ms,
                reply.route,
                reply.model,
                replied.effort,
                reply.usage,
                miss,
            )
        )
        if len(records) == 1:
            carried = replace(now, reusable_tokens=int(now.reusable_tokens * _share_before_scratch(turn)))
        before = now
    return tuple(records), carried


def _share_before_scratch(turn: Turn) -> float:
    prompt = turn.prompt()
    frozen = len(prompt.shared) + len(prompt.system_suffix) + sum(map(len, prompt.history))
    opening = prompt.scratch[: len(turn.opened.arrivals) + 1]
    return frozen / (frozen + sum(len(text_of(message)) for message in opening))


def _cause(before: Fingerprint | None, now: Fingerprint, cached: int, shortened: bool) -> MissCause | None:
    if before is None:
        return None if cached else "first_turn"
    changes: dict[MissCause, bool] = {
        "model_change": now.model != before.model,
        "new_tools": now.tools != before.tools,
        "new_instructions": now.instructions != before.instructions,
        "new_pinned": now.pinned != before.pinned,
        "new_skills": now.skills != before.skills,
        "compaction": now.checkpoint != before.checkpoint,
        "excerpted": shortened,
        "effort_change": now.effort != before.effort,
        "idle": now.at - before.at > SHORT_CACHE_LIFE,
    }
    cause = next((cause for cause, changed in changes.items() if changed), None)
    if cached >= before.reusable_tokens * (1 if cause else _HIT):
        return None
    return cause or "provider"
