"""Implement `SessionStore` on Postgres."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from newt_gateway.adapters.postgres.calls import change, session_row
from newt_gateway.adapters.postgres.export import export
from newt_gateway.adapters.postgres.readable import check_readable
from newt_gateway.adapters.postgres.statuses import STATUS, list_statuses
from newt_gateway.errors import NotFound
from newt_gateway.names import SessionName
from newt_gateway.store import Counters, ForkOptions, FramePage, HistoryBlock, Listed, SessionHead
from newtapi.records import TurnRecord
from newtcore.ports.live import Frames
from newtcore.recall.found import Results, SearchView
from newtcore.storage import read_stored
from newtinfra.postgres.compression import decompress
from newtinfra.postgres.database import Database
from newtinfra.postgres.history_search import HistorySearch

_FRAME_ROWS = 100
# A page of frames or of history ends with the row that takes it past this size.
_PAGE_BYTES = 256 << 10

_CHILDREN = """
SELECT id, agent, key, created_at, working AS running FROM sessions WHERE parent_id = $1 AND id < $2
ORDER BY id DESC LIMIT $3
"""

_TURNS = """
SELECT number, record FROM turns WHERE session_id = $1 AND number < $2::bigint ORDER BY number DESC LIMIT $3
"""

_WAITING = """
SELECT key FROM sessions
WHERE agent = $1 AND due_at IS NOT NULL AND (retry_at > now() OR compact_at > now())
"""
_END_THROTTLE = "SELECT pg_notify('newt_retry', $1)"

# The LIMIT makes Postgres use one index lookup for each name, however many sessions there are.
_HEADS = """
SELECT w.n, s.* FROM unnest($1::text[], $2::text[]) WITH ORDINALITY w (agent, key, n),
LATERAL (SELECT id, live_seq, history_entries FROM sessions WHERE agent = w.agent AND key = w.key LIMIT 1) s
"""

# The counter and the frames come from one snapshot, so a missing frame was pruned, and is not still to come.
_FRAMES = f"""
SELECT s.live_seq, f.last_seq, f.lines FROM sessions s LEFT JOIN (
    SELECT last_seq, lines, sum(length(lines)) OVER (ORDER BY last_seq ROWS UNBOUNDED PRECEDING) AS bytes
    FROM frames WHERE session_id = $1 AND last_seq > $2
    ORDER BY last_seq LIMIT {_FRAME_ROWS}
) f ON f.bytes - length(f.lines) < {_PAGE_BYTES}
WHERE s.id = $1 ORDER BY f.last_seq
"""

_BLOCKS = f"""
SELECT block, turn::text, first_seq, body FROM (
    SELECT *, sum(length(body)) OVER (ORDER BY block ROWS UNBOUNDED PRECEDING) AS bytes FROM history
    WHERE session_id = $1 AND block > $2 AND entries > 0 AND first_seq + entries - 1 > $3
      AND block >= coalesce((
          SELECT block FROM history WHERE session_id = $1 AND entries > 0 AND first_seq <= $3
          ORDER BY first_seq DESC LIMIT 1
      ), 0)
    ORDER BY block LIMIT 32
) page WHERE bytes - length(body) < {_PAGE_BYTES} ORDER BY block
"""

_BLOCKS_BEFORE = """
SELECT block, turn::text, first_seq, body FROM history WHERE session_id = $1 AND block < $2::bigint
ORDER BY block DESC LIMIT $3
"""


class PostgresSessions:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._history = HistorySearch(database)
        self.statuses = partial(list_statuses, database)
        self.export = partial(export, database)

    async def ping(self) -> None:
        await self._database.check_writable()

    async def token_secret(self) -> bytes:
        return bytes(await self._database.fetchval("SELECT secret FROM token_secret"))

    async def create(self, session: SessionName) -> bool:
        return bool(await self._database.fetchval("SELECT create_sessions(ARRAY[$1], ARRAY[$2])", *session))

    async def create_rehearsal(self, session: SessionName) -> tuple[int, bool]:
        outcome, session_id = await change(self._database, "create_rehearsal", session)
        return session_id, outcome == "created"

    async def name_tenant(self, session: SessionName, tenant: str) -> None:
        await change(self._database, "name_tenant", session, tenant)

    async def status(self, session: SessionName) -> Counters:
        return dict(await session_row(self._database, STATUS, session))

    async def children(self, session: SessionName, before: int | None, limit: int) -> Listed[Counters]:
        (session_id,) = await session_row(self._database, "id", session)
        rows = await self._database.fetch(
            _CHILDREN, session_id, 2**62 if before is None else before, limit + 1
        )
        page = rows[:limit]
        return Listed([dict(row) for row in page], page[-1]["id"] if len(rows) > limit else None)

    async def dismiss_error(self, session: SessionName) -> None:
        await change(self._database, "dismiss_error", session)

    async def turns(self, session: SessionName, before: int | None, limit: int) -> Listed[TurnRecord]:
        (session_id,) = await session_row(self._database, "id", session)
        rows = await self._database.fetch(_TURNS, session_id, 2**62 if before is None else before, limit + 1)
        page = rows[:limit]
        cursor = page[-1]["number"] if len(rows) > limit else None
        return Listed([read_stored(row["record"], TurnRecord, "a turn's record") for row in page], cursor)

    async def fork(self, source: SessionName, target: SessionName, how: ForkOptions) -> int:
        await check_readable(self._database, source)
        return int((await change(self._database, "fork_session", source, *target, *how))["copied"])

    async def delete(self, session: SessionName, force: bool, forks: bool = False) -> None:
        await change(self._database, "delete_with_forks" if forks else "delete_session", session, force)

    async def cancel(self, session: SessionName) -> None:
        await change(self._database, "cancel_turn", session)

    async def end_waits(self, session: SessionName) -> int:
        row = await change(self._database, "end_waits", session)
        await self._database.execute(_END_THROTTLE, session.agent)
        return int(row["ended"])

    async def end_all_waits(self, agent: str) -> int:
        """End the waits one session at a time, so that no lock is held for long."""
        ended = 0
        for (key,) in await self._database.fetch(_WAITING, agent):
            with suppress(NotFound):  # The session may have been deleted meanwhile.
                ended += (await change(self._database, "end_waits", SessionName(agent, key)))["ended"]
        await self._database.execute(_END_THROTTLE, agent)
        return ended

    async def set_paused(self, session: SessionName, paused: bool) -> None:
        await change(self._database, "pause_session", session, paused)

    async def heads(self, sessions: Sequence[SessionName]) -> dict[SessionName, SessionHead]:
        rows = await self._database.fetch(_HEADS, *zip(*sessions, strict=True))
        return {
            sessions[n - 1]: SessionHead(session_id, seq, entries) for n, session_id, seq, entries in rows
        }

    async def frames(self, session_id: int, after: int) -> FramePage | None:
        rows = await self._database.fetch(_FRAMES, session_id, after)
        if not rows:
            return None
        live_seq = rows[0]["live_seq"]
        runs: list[Frames] = []
        size = 0
        for _, last_seq, stored in rows:
            if stored and size < _PAGE_BYTES:  # The query could count only compressed bytes.
                lines = decompress(stored)
                size += len(lines)
                runs.append(Frames(last_seq, tuple(lines.splitlines())))
        stored_size = sum(len(row["lines"] or b"") for row in rows)
        full = len(rows) == _FRAME_ROWS or max(size, stored_size) >= _PAGE_BYTES
        return FramePage(runs, runs[-1].last_seq if full else live_seq, live_seq)

    async def blocks(self, session_id: int, after_block: int, after_seq: int) -> list[HistoryBlock]:
        rows = await self._database.fetch(_BLOCKS, session_id, after_block, after_seq)
        return [HistoryBlock(*row) for row in rows]

    async def search(self, session_id: int, words: str, limit: int, view: SearchView) -> Results:
        return await self._history.search(session_id, [words], limit, view=view)

    async def blocks_before(self, session_id: int, block: int | None) -> list[HistoryBlock]:
        # The newest block is usually the one that is wanted, so it is read alone.
        before, count = (2**62, 1) if block is None else (block, 32)
        rows = await self._database.fetch(_BLOCKS_BEFORE, session_id, before, count)
        return [HistoryBlock(*row) for row in rows]
