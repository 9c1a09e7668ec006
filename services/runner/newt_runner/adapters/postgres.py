"""This adapter implements `Store` on Postgres. The SQL functions are in newtinfra/postgres/functions/."""

from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime, timedelta
from weakref import WeakValueDictionary

from newt_runner.adapters import ledger, notifications
from newt_runner.adapters.rows import (
    Row,
    opening_entry,
    read_arrivals,
    read_claim,
    row_bytes,
    tenant_arrays,
    write_row,
)
from newtcore.codec import encode
from newtcore.errors import LeaseLost
from newtcore.ports.budgets import Charge, Defaults, Reserved
from newtcore.ports.store import (
    SUSPECT_DEATHS,
    ApprovalOutcome,
    Claim,
    ClaimLimits,
    Lease,
    Waiting,
    Write,
    WriteResult,
)
from newtcore.prompt.prefix import Prefix
from newtcore.recall.found import Results
from newtcore.session.events import Arrival
from newtcore.storage import read_stored
from newtcore.turn.machine import MAX_EVENT_BYTES, MAX_EVENTS
from newtinfra.postgres import functions
from newtinfra.postgres.batch import GroupCommit, Skipped
from newtinfra.postgres.database import Database
from newtinfra.postgres.history_search import HistorySearch

_CLAIM = """
SELECT (session).id, (session).epoch, (session).agent, (session).key, (session).deaths, (session).failures,
       (session).cancel, (session).paused, (session).compact_at, (session).last_event,
       (session).settled_event, (session).live_seq, (session).memory, (session).leased_at,
       (session).compaction_failures, (session).tenant,
       (session).rehearsal, (session).reads_as, (session).model,
       CASE WHEN (session).tenant IS NOT NULL THEN
           (SELECT weight FROM tenants WHERE agent = (session).agent AND name = (session).tenant)
       END AS weight,
       (session).tenant IS NOT NULL AND has_budget(session) AS has_budget,
       CASE WHEN (session).parent_id IS NOT NULL THEN paying_agent(session) END AS payer,
       clock, background, blocks, checkpoint, just_compacted, journal, arrivals
FROM claim_sessions($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19)
"""
_BLOCKS_CALLING = """
SELECT ARRAY(SELECT body FROM history WHERE session_id = s.id AND position($2 IN body) > 0),
       ARRAY(SELECT body FROM history WHERE session_id = s.original_id AND position($2 IN body) > 0
             ORDER BY block)
FROM sessions s WHERE id = $1 AND original_id IS NOT NULL
"""
_WRITE = "SELECT * FROM write_sessions($1, $2, $3)"
# Nothing is written unless every prefix in $4 is stored, since a turn needs its prefix to be resumed.
# Postgres plans this statement anew for each call, so a batch that opens no turn uses the cheaper `_WRITE`.
_WRITE_IF_STORED = f"""
{_WRITE} WHERE (SELECT count(*) FROM prefixes WHERE digest = ANY ($4::bytea[])) = cardinality($4)
"""
_GIVE_BACK = "SELECT give_back_leases($1, $2, $3, $4, $5, $6)"
_WAITING = "SELECT * FROM read_waiting($1, $2, $3, $4, $5, $6, $7)"
_TIMERS = """
SELECT inbox_id, deliver_at, body FROM events
WHERE session_id = $1 AND state = 'open' AND (deliver_at > now() OR timer <> '') ORDER BY deliver_at, inbox_id
"""
_RUNNING_CHILDREN = "SELECT count(*) FROM sessions WHERE parent_id = $1 AND working"
_SAVE_PREFIX = """
INSERT INTO prefixes (digest, body, agent) VALUES ($1, $2, $3)
ON CONFLICT (digest) DO UPDATE SET stored_at = now(), agent = $3
"""
_LOAD_PREFIX = "SELECT body FROM prefixes WHERE digest = $1"
_NEWEST_PREFIX = "SELECT body FROM prefixes WHERE agent = $1 ORDER BY stored_at DESC LIMIT 1"


class PostgresStore:
    def __init__(self, database: Database, listen_url: str, owner: str, lease_seconds: float) -> None:
        self._claiming = database
        self._database = database.for_running_turns()
        # It holds the prefixes that are in use, by digest.
        self._prefixes: WeakValueDictionary[bytes, Prefix] = WeakValueDictionary()
        self._history = HistorySearch(database)
        self._listen_url = listen_url
        self._owner = owner
        self._lease = timedelta(seconds=lease_seconds)
        self._claim_in_doubt = False  # The last claim may have leased sessions, but its answer never came.
        self._last_claimed = datetime.fromtimestamp(0, UTC)
        self._reservations = ledger.PostgresReservations(self._database)
        self._writes = GroupCommit(self._write_all)

    async def claim(self, limits: ClaimLimits) -> Sequence[Claim]:
        await self._claiming.check_room()  # On a full disk, turns would pay for calls that they cannot store.
        if self._claim_in_doubt:
            await self._give_back((), self._last_claimed)
        self._claim_in_doubt = True
        running, room = zip(*limits.agents.values(), strict=True)
        rows = await self._claiming.fetch(
            _CLAIM,
            functions.version(),
            *(self._owner, self._lease, limits.total, limits.background, limits.suspects),
            *(list(limits.agents), running, room, limits.probed, MAX_EVENTS, MAX_EVENT_BYTES),
            SUSPECT_DEATHS,
            timedelta(seconds=limits.waited_seconds),
            limits.reserved,
            *tenant_arrays(limits),
        )
        self._claim_in_doubt = False
        if rows:
            self._last_claimed = rows[-1]["clock"]
        claims = [read_claim(row) for row in rows]
        for claim in claims:
            # An agent searches the history that compaction has taken out of its prompt, so we index it ahead
            # of time. A fork may have such history from the start.
            if (compacts := claim.compaction == "due") or claim.history.checkpoint:
                self._history.index_soon(claim.lease.session_id, has_grown=compacts)
        return claims

    async def give_back(self, leases: Sequence[Lease]) -> Sequence[Lease]:
        locked = await self._give_back(leases, None)
        return [lease for lease in leases if lease.session_id in locked]

    async def _give_back(self, leases: Sequence[Lease], unheard_after: datetime | None) -> set[int]:
        ids, epochs = [lease.session_id for lease in leases], [lease.epoch for lease in leases]
        arguments = (
            self._owner,
            ids,
            epochs,
            [lease.since for lease in leases],
            unheard_after,
            SUSPECT_DEATHS,
        )
        return set(await self._database.fetchval(_GIVE_BACK, *arguments))

    async def write(self, write: Write) -> WriteResult:
        row = write_row(write)
        result = await self._writes.submit((write, row), write.lease.session_id, row_bytes(row))
        if result is None:
            raise LeaseLost
        return result

    async def _write_all(self, items: Sequence[tuple[Write, Row]]) -> list[WriteResult | Skipped | None]:
        writes, batch = [write for write, _ in items], [row for _, row in items]
        digests = {opened.prefix for write in writes if (opened := opening_entry(write))}
        prefixes = {digest: prefix for digest in digests if (prefix := self._prefixes.get(digest))}
        arguments = batch, self._lease, SUSPECT_DEATHS
        rows = await self._database.fetch(_WRITE_IF_STORED, *arguments, list(prefixes)) if prefixes else []
        if not rows:
            for prefix in prefixes.values():  # A failover or a restore may have lost it.
                await self.save_prefix(prefix)
            rows = await self._database.fetch(_WRITE, *arguments)
        results: dict[Lease, WriteResult | Skipped] = {
            Lease(*row[:3]): Skipped.LOCKED if row["locked"] else WriteResult(*row[4:]) for row in rows
        }
        return [results.get(write.lease) for write in writes]

    async def reserve(self, lease: Lease, defaults: Defaults, worst: Charge) -> Reserved:
        return await self._reservations.reserve(lease, defaults, worst)

    async def waiting(self, lease: Lease, known: Sequence[int], take: bool) -> Waiting:
        row = await self._database.fetchrow(
            _WAITING, lease.session_id, lease.epoch, lease.since, known, take, MAX_EVENTS, MAX_EVENT_BYTES
        )
        if row is None:
            raise LeaseLost
        return Waiting(WriteResult(*row[:3]), read_arrivals(row["steers"]), row["interactive"])

    async def open_approvals(self, lease: Lease) -> Sequence[str]:
        ids: list[str] = await self._database.fetchval("SELECT open_approvals($1)", lease.session_id)
        return ids

    async def take_approval(
        self, lease: Lease, question: str, relayed: bool, written_after: int | None
    ) -> ApprovalOutcome:
        outcome: ApprovalOutcome = await self._database.fetchval(
            "SELECT take_approval($1, $2, $3, $4)", lease.session_id, question, relayed, written_after
        )
        return outcome

    async def timers(self, lease: Lease) -> Sequence[Arrival]:
        timers = read_arrivals(await self._database.fetch(_TIMERS, lease.session_id))
        return [timer for timer in timers if timer.event.by_agent or timer.event.timer]

    async def running_children(self, lease: Lease) -> int:
        return int(await self._database.fetchval(_RUNNING_CHILDREN, lease.session_id))

    async def blocks_calling(self, lease: Lease, tool: str) -> tuple[Sequence[bytes], Sequence[bytes]]:
        own, original = await self._database.fetchrow(_BLOCKS_CALLING, lease.session_id, encode(tool)) or (
            (),
            (),
        )
        return own, original

    async def search_history(self, lease: Lease, queries: Sequence[str], limit: int, around: int) -> Results:
        return await self._history.search(lease.session_id, queries, limit, around)

    async def save_prefix(self, prefix: Prefix) -> None:
        await self._database.execute(_SAVE_PREFIX, prefix.digest, encode(prefix), prefix.agent)
        self._prefixes[prefix.digest] = prefix

    async def load_prefix(self, digest: bytes) -> Prefix | None:
        body = await self._database.fetchval(_LOAD_PREFIX, digest)
        return read_stored(body, Prefix, "the open turn's prefix") if body else self._prefixes.get(digest)

    async def newest_prefix(self, agent: str) -> Prefix | None:
        body = await self._database.fetchval(_NEWEST_PREFIX, agent)
        return read_stored(body, Prefix, "the newest prefix") if body else None

    def wakeups(self) -> AsyncIterator[Sequence[int | str]]:
        return notifications.listen(self._database, self._listen_url)
