"""Convert between the store's types and the rows that its SQL functions take and return."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import asyncpg
from msgspec.structs import replace

from newt_runner.adapters import ledger
from newtcore.builtins.checkpoint import Checkpoint
from newtcore.codec import encode
from newtcore.ports.store import (
    Claim,
    ClaimLimits,
    Commit,
    Lease,
    Release,
    Write,
)
from newtcore.prompt.history import History
from newtcore.session.events import Arrival, Event
from newtcore.session.state import SessionState
from newtcore.storage import Unreadable, read_stored
from newtcore.turn.journal import Entry, Opened
from newtinfra.postgres.compression import compress, decompress
from newtinfra.postgres.timers import timer_row

Row = tuple[Any, ...]  # This is a value of a composite type in types.sql.


def read_arrivals(rows: Sequence[asyncpg.Record]) -> tuple[Arrival, ...]:
    return tuple(Arrival(inbox_id, at, read_stored(body, Event, "an event")) for inbox_id, at, body in rows)


def tenant_arrays(limits: ClaimLimits) -> tuple[list[str], list[int], list[int], list[int]]:
    """Return all tenants and their counts as two arrays, and where each agent's slice starts and ends."""
    held = [limits.tenants.get(agent, {}) for agent in limits.agents]
    ends = list(accumulate(map(len, held), initial=0))
    counts = [count for tenants in held for count in tenants.values()]
    return [name for tenants in held for name in tenants], counts, [end + 1 for end in ends[:-1]], ends[1:]


def read_claim(row: asyncpg.Record) -> Claim:
    compact_at, checkpoint = row["compact_at"], row["checkpoint"]
    due = compact_at and compact_at <= row["clock"] and not row["paused"]
    claim = Claim(
        lease=Lease(row["id"], row["epoch"], row["leased_at"]),
        agent=row["agent"],
        key=row["key"],
        tenant=row["tenant"],
        has_budget=row["has_budget"],
        payer=row["payer"],
        rehearsal=row["rehearsal"],
        reads_as=row["reads_as"],
        model=row["model"],
        weight=row["weight"] or 1,
        now=row["clock"],
        background=row["background"],
        deaths=row["deaths"],
        failures=row["failures"],
        compaction_failures=row["compaction_failures"],
        cancel=row["cancel"],
        compaction="due" if due else "waiting" if compact_at else "none",
        last_event=row["last_event"],
        settled_event=row["settled_event"],
        live_seq=row["live_seq"],
        state=SessionState(),
        history=History(),
        journal=(),
        arrivals=(),
    )
    try:
        return replace(
            claim,
            state=read_stored(row["memory"] or b"{}", SessionState, "the session's state"),
            history=History(
                tuple(row["blocks"]),
                checkpoint and read_stored(checkpoint, Checkpoint, "the checkpoint"),
                bool(row["just_compacted"]),
            ),
            journal=tuple(
                entry
                for write in row["journal"]
                for entry in read_stored(decompress(write), list[Entry], "the journal")
            ),
            arrivals=read_arrivals(row["arrivals"]),
        )
    except Unreadable as error:
        return replace(claim, unreadable=str(error))


def opening_entry(write: Write) -> Opened | None:
    return write.entries[0] if write.entries and isinstance(write.entries[0], Opened) else None


def row_bytes(row: Row) -> int:
    size = 0
    for part in row:
        if type(part) is bytes:
            size += len(part)
        elif type(part) is tuple:
            size += row_bytes(part)
    return size


def write_row(write: Write) -> Row:
    opened = opening_entry(write)
    charges = list(map(ledger.charge_row, write.charges))
    if write.release and write.release.commit:
        charges.append(ledger.turn_row(write.release.commit.record))
    return (
        *(write.lease.session_id, write.lease.epoch, write.lease.since, write.number, write.renew),
        *((opened.turn, opened.prefix, opened.compaction) if opened else (None, None, False)),
        compress(encode(write.entries)) if write.entries else None,
        compress(b"\n".join(write.frames)),
        len(write.frames),
        *(charges, write.settled),
        write.release is not None,
        write.release and _release(write.release),
    )


def _release(release: Release) -> tuple[Any, ...]:
    return (
        [timer_row(change) for change in release.timers],
        release.expired,
        release.commit and _commit(release.commit),
        *(release.error, release.failures, release.wait_seconds, release.seen_event),
        *(release.died, release.unreadable, release.compaction, release.compaction_wait_seconds),
    )


def _commit(commit: Commit) -> tuple[Any, ...]:
    usage = commit.record.usage
    return (
        *(commit.record.turn, encode(commit.record), encode(commit.state)),
        [(c.agent, c.key, encode(c.state), c.event.id, encode(c.event)) for c in commit.children],
        *(commit.report, commit.announced or None),
        *(commit.questions, [(asked.id, asked.approver, asked.expires_at) for asked in commit.asked]),
        *(commit.block, commit.entries, commit.checkpoint and encode(commit.checkpoint), commit.kept_blocks),
        *(commit.consumed, commit.dead),
        [
            (timer.id, timer.deliver_at, encode(timer), timer.timer and timer.timer.name)
            for timer in commit.timers
        ],
        commit.unscheduled,
        commit.webhook and encode(commit.webhook),
        *(usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens, usage.output_tokens),
    )
