"""The gateway and the runner both search a session's history through `HistorySearch`.

History only grows, so its older part is indexed in segments that never change. A search reads its terms from
those, indexes the rest of history in memory, and stores each new segment that is full. A turn's commit never
writes the index. A runner extends it in the background for long sessions, to keep searches quick.
"""

import asyncio
import zlib
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from weakref import WeakValueDictionary

from asyncpg import Record
from cachetools import LRUCache
from msgspec import Raw, msgpack

from newtcore.errors import Unavailable
from newtcore.prompt.layers import read_block
from newtcore.recall.found import WHOLE, Found, Results, SearchView
from newtcore.recall.ranking import Matches, Postings, interleave, rank, weight
from newtcore.recall.terms import family, pieces, query_terms, similar, terms
from newtinfra.postgres.database import Database

_SEGMENT_BYTES = 128_000  # A segment covers this much history. A search indexes up to this much in memory.
_SEGMENT_BLOCKS = 1000
_BUCKETS = 64  # A segment is stored in this many rows. A search reads only those that can hold its terms.
_SLICE_CHARS = 4000
_SLICE_TERMS = 2000
_SLICE_BYTES = 32_000  # A search lets other tasks run after decoding this many bytes of stored terms.
_SESSIONS_REMEMBERED = 10_000

_STORED = """
SELECT until_seq, terms FROM history_terms WHERE session_id = $1 AND view = $2 AND bucket = ANY ($3)
"""
_INDEXED_UNTIL = """
SELECT coalesce(max(until_seq), 0) FROM history_terms WHERE session_id = $1 AND view = $2 AND bucket = 0
"""
_NEXT_SEGMENT = """
SELECT first_seq, turn::text, body FROM (
    SELECT *, sum(octet_length(body)) OVER (ORDER BY first_seq) AS through FROM (
        SELECT first_seq, turn, body FROM history WHERE session_id = $1 AND entries > 0 AND first_seq >= $2
        ORDER BY first_seq LIMIT $3
    ) blocks
) sized WHERE through - octet_length(body) < $4 ORDER BY first_seq
"""
# This lock conflicts only with deleting the session's row, which `erase_session` does before it clears the
# index. So no row of the index outlives its session, and no turn waits for the lock.
_STORE = """
INSERT INTO history_terms (session_id, view, bucket, until_seq, terms)
SELECT s.id, $2, b.number - 1, $3, b.terms
FROM (SELECT id FROM sessions WHERE id = $1 FOR KEY SHARE) s,
     unnest($4::bytea[]) WITH ORDINALITY b (terms, number)
ON CONFLICT DO NOTHING
"""
_BLOCKS_AT = """
SELECT first_seq, turn::text, body FROM history WHERE session_id = $1 AND entries > 0 AND first_seq IN (
    SELECT (SELECT max(first_seq) FROM history WHERE session_id = $1 AND entries > 0 AND first_seq <= seq)
    FROM unnest($2::bigint[]) seq
)
"""

_decode_bucket = msgpack.Decoder(dict[str, Raw]).decode
_decode_postings = msgpack.Decoder(Postings).decode
_pause = partial(asyncio.sleep, 0)


class HistorySearch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._searching: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._indexed: LRUCache[int, bool] = LRUCache(_SESSIONS_REMEMBERED)
        self._to_index: LRUCache[int, bool] = LRUCache(_SESSIONS_REMEMBERED)
        self._indexing: asyncio.Task[None] | None = None

    def index_soon(self, session_id: int, has_grown: bool) -> None:
        """Index the session in the background, unless that was done lately and it has not grown much."""
        if has_grown or session_id not in self._indexed:
            self._to_index[session_id] = True
            if self._indexing is None or self._indexing.done():
                self._indexing = asyncio.create_task(self._index_waiting())

    async def _index_waiting(self) -> None:
        """Index the waiting sessions one at a time, so that indexing uses at most one connection."""
        while self._to_index:
            session_id, _ = self._to_index.popitem()
            with suppress(Unavailable):  # A later turn or a search indexes what is missing.
                async with self._searching.setdefault(session_id, asyncio.Lock()):
                    size = await self._database.fetchval(_INDEXED_UNTIL, session_id, WHOLE.name)
                    while _is_full(blocks := await self._next_segment(session_id, size)):
                        postings, size = await _index(blocks, WHOLE)
                        buckets = await _encoded(postings)
                        await self._database.execute(_STORE, session_id, WHOLE.name, size, buckets)
                self._indexed[session_id] = True

    async def _next_segment(self, session_id: int, first_seq: int) -> Sequence[Record]:
        return await self._database.fetch(
            _NEXT_SEGMENT, session_id, first_seq, _SEGMENT_BLOCKS, _SEGMENT_BYTES
        )

    async def search(
        self, session_id: int, queries: Sequence[str], limit: int, around: int = 0, view: SearchView = WHOLE
    ) -> Results:
        # A session's searches run one at a time, so it cannot take over the pool or the event loop.
        async with self._searching.setdefault(session_id, asyncio.Lock()):
            wordings = [query_terms(query) for query in queries]
            if not any(wordings):
                return Results([], {})
            wanted = _Wanted(term for wording in wordings for term in wording)
            size = await self._match(session_id, view, wanted)
            ranked = [await rank([wanted.matches[t] for t in each], size, _pause) for each in wordings]
            hits = interleave(ranked)[:limit]
            seqs = {seq + step for seq in hits for step in range(-around, around + 1)}
            blocks = await self._database.fetch(_BLOCKS_AT, session_id, seqs)
            entries = {entry.seq: entry async for entry in _entries(blocks) if entry.seq in seqs}
            # A session that was just erased has no entries.
            return Results([seq for seq in hits if seq in entries], entries)

    async def _match(self, session_id: int, view: SearchView, wanted: "_Wanted") -> int:
        """Collect the wanted terms' matches from all of history, and return its number of messages."""
        size, done, storing = 0, 0, True
        rows = await self._database.fetch(_STORED, session_id, view.name, wanted.buckets)
        for until_seq, bucket in rows:
            stored = _decode_bucket(bucket)
            for term in wanted.among(stored):
                wanted.add(term, _decode_postings(stored[term]))
            size = max(size, until_seq)
            if (done := done + len(bucket)) > _SLICE_BYTES:
                done = 0
                await _pause()
        while blocks := await self._next_segment(session_id, size):
            postings, size = await _index(blocks, view)
            indexed = iter(postings)
            while some := list(islice(indexed, _SLICE_TERMS)):
                for term in wanted.among(some):
                    wanted.add(term, postings[term])
                await _pause()
            if not _is_full(blocks):
                break
            try:
                if storing:
                    await self._database.execute(
                        _STORE, session_id, view.name, size, await _encoded(postings)
                    )
            except Unavailable:
                # The search goes on, but stores no later segment, which would leave a gap in the index.
                storing = False
        return size


class _Wanted:
    """This holds the terms of a search, and their matches so far."""

    def __init__(self, wanted: Iterable[str]) -> None:
        self.matches = {term: Matches() for term in wanted}
        self.buckets = sorted({_bucket(term) for term in self.matches})
        self._families: defaultdict[str, list[str]] = defaultdict(list)
        for term in self.matches:
            self._families[family(term)].append(term)
        # This maps each indexed term to the search terms' matches that its postings are added to.
        self._targets: dict[str, list[Postings]] = {}

    def among(self, indexed: Iterable[str]) -> list[str]:
        """Return those of the indexed terms that are search terms, or other forms of them."""
        alike = [term for term in indexed if family(term) in self._families]
        for term in set(alike).difference(self._targets):
            self._targets[term] = [
                self.matches[wanted].exact if wanted == term else self.matches[wanted].similar
                for wanted in self._families[family(term)]
                if wanted == term or similar(wanted, term)
            ]
        return [term for term in alike if self._targets[term]]

    def add(self, term: str, postings: Postings) -> None:
        for target in self._targets[term]:
            target.update(postings)


def _is_full(blocks: Sequence[Record]) -> bool:
    return len(blocks) == _SEGMENT_BLOCKS or sum(len(row["body"]) for row in blocks) >= _SEGMENT_BYTES


def _bucket(term: str) -> int:
    return zlib.crc32(family(term).encode()) % _BUCKETS


async def _entries(blocks: Iterable[Record]) -> AsyncIterator[Found]:
    done = 0
    for first_seq, turn, body in blocks:
        at = None
        for seq, message in enumerate(read_block(body), first_seq):
            at = message.origin.at if message.origin else at
            yield Found(seq, turn, message, at)
        if (done := done + len(body)) > _SLICE_CHARS:
            done = 0
            await _pause()


async def _index(blocks: Sequence[Record], view: SearchView) -> tuple[dict[str, Postings], int]:
    """Return the blocks' postings by term, and the position in history that follows the blocks."""
    postings: defaultdict[str, Postings] = defaultdict(dict)
    done = 0
    async for entry in _entries(blocks):
        # Each part of a long message is weighed separately, so that the message's length does not lower the
        # weight of its words.
        for piece in pieces(view.text(entry)):
            found = terms(piece)
            seq, once = entry.seq, weight(1, len(found))
            for term, count in Counter(found).items():
                postings[term][seq] = once if count == 1 else weight(count, len(found))
            if (done := done + len(piece)) > _SLICE_CHARS:
                done = 0
                await _pause()
    return postings, entry.seq + 1


async def _encoded(postings: Mapping[str, Postings]) -> list[bytes]:
    buckets: list[dict[str, Postings]] = [{} for _ in range(_BUCKETS)]
    for count, (term, held) in enumerate(postings.items(), 1):
        buckets[_bucket(term)][term] = held
        if count % _SLICE_TERMS == 0:
            await _pause()
    return [msgpack.encode(bucket) for bucket in buckets]
