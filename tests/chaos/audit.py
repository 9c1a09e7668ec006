"""The auditor: it compares what was posted, stored, streamed and sent."""

import asyncio
import json
from collections import Counter, defaultdict
from contextlib import suppress

from chaos.app import names_in, reminder_of
from chaos.load import ends_turn

from newtapi.content import ToolCall, ToolResult
from newtapi.records import TurnRecord
from newtcore.codec import restore
from newtcore.prompt.layers import read_block, text_of
from newtinfra.postgres.compression import decompress

KINDS = ("lost", "doubled", "gaps", "stuck", "out of order", "failed", "unaccounted")

_SESSIONS = """
SELECT id, key, live_seq, last_error,
       turn IS NOT NULL OR owner IS NOT NULL
       OR EXISTS (SELECT FROM events WHERE session_id = s.id AND state = 'open')
       OR EXISTS (SELECT FROM webhooks WHERE session_id = s.id) AS busy
FROM sessions s
"""
# In one statement, so that they agree even if a compaction is about to start.
_STORED = """
SELECT ARRAY(SELECT (turn::text, body) FROM history WHERE session_id = $1 ORDER BY block),
       ARRAY(SELECT record FROM turns WHERE session_id = $1 ORDER BY number),
       ARRAY(SELECT lines FROM frames WHERE session_id = $1 AND last_seq <= $2 ORDER BY last_seq)
"""


class Audit:
    def __init__(self):
        self.findings = defaultdict(list)  # by kind
        self.seen = Counter()  # what the run held, to show that there was something to check

    def expect(self, holds, kind, what):
        if not holds:
            self.findings[kind].append(what)

    def once(self, count, what, required=True):
        self.expect(count or not required, "lost", what)
        self.expect(count <= 1, "doubled", f"{what}, {count} times")


async def audit(fetch, app, people, patience=90):
    """Waits until nothing is left to do, for `patience` seconds at most."""

    def behind(person):
        seq = person.streamed[-1][0] if person.streamed else 0
        return person.key in sessions and (
            sessions[person.key]["busy"] or seq < sessions[person.key]["live_seq"]
        )

    sessions = {}
    with suppress(TimeoutError):
        async with asyncio.timeout(patience):
            while not (sessions := {row["key"]: row for row in await fetch(_SESSIONS)}) or any(
                map(behind, people)
            ):
                await asyncio.sleep(0.1)

    report = Audit()
    for person in people:
        session = sessions.get(person.key, {"id": 0, "live_seq": 0, "busy": False, "last_error": None})
        report.expect(not session["busy"], "stuck", f"{person.key}: {session['last_error']}")
        [(blocks, records, writes)] = await fetch(_STORED, session["id"], session["live_seq"])
        records = [restore(data, TurnRecord) for data in records]
        report.seen["compactions"] += sum(record.compaction for record in records)
        records = [record for record in records if not record.compaction]
        history = [(turn, message) for turn, block in blocks for message in read_block(block)]
        outcomes = _check_events(report, person, history, records)
        _check_effects(report, app, person, history, outcomes)
        frames = [line for lines in writes for line in decompress(lines).split(b"\n")]
        report.expect(len(frames) == session["live_seq"], "gaps", f"stored frames of {person.key}")
        _check_feed(report, person, frames, records)
        _check_webhooks(report, app.webhooks[person.key], records)
    report.expect(not app.model.refusals, "failed", f"the model refused {app.model.refusals[:3]}")
    return report


def _check_events(report, person, history, records):
    """Gives the outcome of the turn of each event, by name."""
    by_turn = {record.turn: record for record in records}
    stored = [
        (names_in(text_of(message))[0], turn, message.origin) for turn, message in history if message.origin
    ]
    counts = Counter(name for name, _, _ in stored)
    turn_of = {name: by_turn[turn] for name, turn, _ in stored}
    outcomes = {name: record.outcome for name, record in turn_of.items()}

    expected = set()
    for event in person.posted:
        expected.add(event.name)
        report.once(counts[event.name], f"event {event.name} in history")
        if event.reminds:
            expected.add(reminder := reminder_of(event.name))
            report.once(counts[reminder], f"timer {reminder}", outcomes.get(event.name) == "completed")
            report.seen["timers set by the agent"] += counts[reminder]
    report.expect(counts.keys() <= expected, "unaccounted", f"events {counts.keys() - expected}")
    for name, _, origin in stored:
        if origin.kind == "signal":
            report.expect(turn_of[name].started_at >= origin.at, "out of order", f"timer {name} was early")

    place = {name: n for n, (name, _, _) in enumerate(stored)}
    latest = {"steer": -1, "queue": -1}
    for event in (event for event in person.posted if event.name in place):
        if event.deliver_at:
            report.seen["timers posted"] += 1
            on_time = turn_of[event.name].started_at >= event.deliver_at
            report.expect(on_time, "out of order", f"timer {event.name} was early")
            continue
        # A steering event may pass a queued one, and nothing else may pass anything.
        after = latest["steer"] if event.policy == "steer" else max(latest.values())
        report.expect(place[event.name] > after, "out of order", f"event {event.name}")
        latest[event.policy] = max(latest[event.policy], place[event.name])

    in_records = Counter(event for record in records for event in record.event_ids)
    for name, _, origin in stored:
        report.once(in_records[origin.id], f"event {name} in the turns")
    ends = Counter(record.outcome for record in records)
    for record in records:
        report.expect(record.outcome != "failed", "failed", f"turn of {person.key}: {record.error}")
    report.expect(ends["cancelled"] <= person.cancels, "unaccounted", f"cancelled turns of {person.key}")
    report.seen.update(
        {"events": len(person.posted), "turns": len(records), "turns cancelled": ends["cancelled"]}
    )
    return outcomes


def _check_effects(report, app, person, history, outcomes):
    """History must own up to every effect, and claim none that did not happen."""
    parts = [part for _, message in history for part in message.parts]
    results = {part.call_id: part for part in parts if isinstance(part, ToolResult)}
    claims = defaultdict(list)
    for call in (part for part in parts if isinstance(part, ToolCall) and part.name in ("charge", "send")):
        if not (result := results[call.id]).is_error:
            claims[call.name, call.arguments["name"]].append("done")
        elif result.content.startswith("The outcome is unknown"):
            claims[call.name, call.arguments["name"]].append("unknown")

    effects = {
        "charge": {name: count for (key, name), count in app.charges.items() if key == person.key},
        "send": {name: len(keys) for (key, name), keys in app.sends.items() if key == person.key},
    }
    for tool, happened in effects.items():
        for name in outcomes.keys() | happened.keys():
            count, claimed = happened.get(name, 0), claims[tool, name]
            required = "done" in claimed or (outcomes.get(name) == "completed" and not claimed)
            report.once(count, f"{tool} for {name}", required)
            report.expect(claimed or not count, "unaccounted", f"{tool} for {name} is not in history")
            report.seen.update({f"{tool}s": count, f"{tool}s of unknown outcome": claimed.count("unknown")})


def _check_feed(report, person, stored, records):
    streamed = [(seq, data) for seq, data in person.streamed if seq <= len(stored)]
    numbers = [seq for seq, _ in streamed]
    report.expect(set(numbers) == set(range(1, len(stored) + 1)), "gaps", f"feed of {person.key}")
    report.expect(len(set(numbers)) == len(numbers), "doubled", f"frames of {person.key}")
    report.expect(numbers == sorted(numbers), "out of order", f"feed of {person.key}")
    same = all(data == stored[seq - 1] for seq, data in streamed)
    report.expect(same, "unaccounted", f"the feed of {person.key} differs from what is stored")

    frames = [json.loads(data) for _, data in streamed]
    received = Counter(frame["event_id"] for frame in frames if frame["type"] == "received")
    for event in person.posted:
        report.once(received[event.name], f"`received` of {event.name}")
    ends = Counter(frame["turn"] for frame in frames if ends_turn(frame))
    for record in records:
        report.once(ends[record.turn], f"the last frame of turn {record.turn}")
    report.seen["frames"] += len(frames)
    report.seen["steers"] += sum(frame["type"] == "turn_steered" for frame in frames)
    report.seen["waits for an outage"] += sum(
        frame["type"] == "turn_failed" and frame["code"] == "unavailable" for frame in frames
    )


def _check_webhooks(report, bodies, records):
    """Repeats are allowed. The first of each must come in the order of the turns."""
    told = [
        (body["turn"], body["outcome"], tuple(event["id"] for event in body["events"])) for body in bodies
    ]
    firsts = list(dict.fromkeys(told))
    turns = [(record.turn, record.outcome, record.event_ids) for record in records]
    for turn in turns:
        report.expect(turn in firsts, "lost", f"webhook of {turn}")
    report.expect(set(firsts) <= set(turns), "unaccounted", f"webhooks {set(firsts) - set(turns)}")
    report.expect(set(firsts) != set(turns) or firsts == turns, "out of order", f"webhooks of {turns[:1]}")
    report.seen.update({"webhooks": len(firsts), "webhooks repeated": len(told) - len(firsts)})
