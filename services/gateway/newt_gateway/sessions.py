"""Read, list, fork, cancel and erase sessions."""

import asyncio
from collections.abc import AsyncGenerator, Container, Iterator
from datetime import UTC, datetime

import msgspec

from newt_gateway.access import Access, Browser
from newt_gateway.browsers import shown_entry
from newt_gateway.errors import NotFound, no_session
from newt_gateway.feeds import Feeds
from newt_gateway.names import SessionName, check_storable, check_tenant, session_name
from newt_gateway.store import Counters, ForkOptions, HistoryBlock, SessionHead, SessionStore
from newtapi.content import Parent, Text
from newtapi.requests import Fork, HistoryQuery, NewToken, SearchQuery, SessionsQuery
from newtapi.responses import (
    EntryEvent,
    ExportRecord,
    Forked,
    HistoryEntry,
    HistoryList,
    SessionList,
    SessionToken,
    ShownMessage,
    Status,
)
from newtcore.errors import Invalid, Unavailable
from newtcore.prompt.layers import read_block
from newtcore.prompt.messages import Message, Reasoning, replies_in
from newtcore.recall.found import WHOLE, Found, SearchView

_HEALTH_SECONDS = 3
_TIME = "%Y%m%dT%H%M%S.%fZ"


class Sessions:
    def __init__(self, store: SessionStore, feeds: Feeds, access: Access, models: Container[str]) -> None:
        self._models = models
        self._store = store
        self._feeds = feeds
        self._access = access

    async def healthy(self) -> bool:
        try:
            async with asyncio.timeout(_HEALTH_SECONDS):
                await self._store.ping()
        except (Unavailable, TimeoutError):
            return False
        return True

    async def ensure(self, session: SessionName, rehearsal: bool = False) -> int:
        """Create the session if it is missing, and return its id."""
        if rehearsal:
            session_id, created = await self._store.create_rehearsal(session)
            if created:
                await self._feeds.announce(session)
            return session_id
        if await self._store.create(session):
            await self._feeds.announce(session)
        return (await self.head(session)).session_id

    async def status(self, session: SessionName) -> Status:
        return _status(await self._store.status(session))

    async def of_agent(self, agent: str, query: SessionsQuery) -> SessionList:
        check_storable(query.cursor, "`cursor`")
        check_tenant(query.tenant)
        check_storable(query.q, "`q`")
        recent = query.order == "recent"
        place = _place(query.cursor) if recent else query.cursor
        found = await self._store.statuses(agent, query.state, place, query.limit + 1, query.tenant, query.q)
        read = found[: query.limit]
        page = [_status(counters) for counters in read if not counters.get("unwanted")]
        if len(found) == len(read) and not (read and read[-1].get("gave_up")):
            return SessionList(page, None)
        last = _status(read[-1])
        return SessionList(page, f"{last.last_active_at:{_TIME}}/{last.key}" if recent else last.key)

    async def history(
        self, session: SessionName, query: HistoryQuery, browser: Browser | None
    ) -> AsyncGenerator[list[HistoryEntry], None]:
        """Yield history as it was at the call, page by page. No connection is held between pages."""
        head = await self.head(session, browser)
        block, after, last = -1, query.after, head.history_entries - 1
        room = query.limit or head.history_entries
        while after < last and room:
            blocks = await self._store.blocks(head.session_id, block, after)
            if not blocks:  # Ending without an error would make a partial history look complete.
                raise NotFound("the session was deleted while its history was being read")
            page = [entry for each in blocks for entry in _entries(each) if after < entry.seq <= last]
            block, after = blocks[-1].number, page[-1].seq
            if shown := list(filter(None, map(shown_entry, page)) if browser else page)[:room]:
                room -= len(shown)
                yield shown

    async def export(self, session: SessionName) -> AsyncGenerator[list[ExportRecord], None]:
        async for page in self._store.export(session):
            yield [ExportRecord(*row) for row in page]

    async def search(self, session: SessionName, query: SearchQuery, browser: Browser | None) -> HistoryList:
        head, view = await self.head(session, browser), _SHOWN if browser else WHOLE
        hits, found = await self._store.search(head.session_id, query.q, query.limit, view)
        entries = [_entry(seq, found[seq].turn, found[seq].message) for seq in hits]
        return HistoryList(list(filter(None, map(shown_entry, entries))) if browser else entries)

    async def token(self, session: SessionName, new: NewToken, own_token: bytes) -> SessionToken:
        check_tenant(new.tenant)
        session_id = await self.ensure(session, new.rehearsal)
        if new.tenant:
            await self._store.name_tenant(session, new.tenant)
        return self._access.mint(own_token, session, session_id, new.ttl_seconds)

    async def fork(self, source: SessionName, fork: Fork, token: bytes) -> Forked:
        agent = source.agent if fork.agent is None else fork.agent
        self._access.check(agent, token)
        target = session_name(agent, fork.into, "`into`")
        if fork.empty and fork.through_turn:
            raise Invalid("a fork takes `empty` or `through_turn`, and not both")
        if fork.model is not None and fork.model not in self._models:
            raise Invalid(f"the model {fork.model[:100]!r} is not in [models]")
        how = ForkOptions(fork.through_turn, fork.rehearsal, fork.empty, fork.model)
        copied = await self._store.fork(source, target, how)
        await self._feeds.announce(target)
        return Forked(target.agent, target.key, copied)

    async def delete(self, session: SessionName, force: bool, forks: bool) -> None:
        await self._store.delete(session, force, forks)
        await self._feeds.announce(session)

    async def head(self, session: SessionName, browser: Browser | None = None) -> SessionHead:
        head = (await self._store.heads([session])).get(session)
        if head is None or (browser and browser.session_id != head.session_id):
            raise no_session()
        return head


def _place(cursor: str) -> tuple[datetime, str]:
    """Parse the cursor of a list with `order=recent`. An empty cursor starts at the newest session."""
    time, _, key = (cursor or "90000101T000000.0Z").partition("/")
    try:
        return datetime.strptime(time, _TIME).replace(tzinfo=UTC), key
    except ValueError:
        raise Invalid("`cursor` is not the `next` of a list with `order=recent`") from None


def _status(counters: Counters) -> Status:
    """Convert a row. The nested `usage` gets the whole row, and picks its token counts by name."""
    parent = Parent(*names) if (names := counters.get("parent")) else None
    return msgspec.convert({**counters, "parent": parent, "usage": counters}, Status)


def _entries(block: HistoryBlock) -> Iterator[HistoryEntry]:
    for seq, message in enumerate(read_block(block.body), block.first_seq):
        yield _entry(seq, block.turn, message)


def _entry(seq: int, turn: str, message: Message) -> HistoryEntry:
    """Turn a stored message into a history entry, without what is kept only for the model."""
    parts = [
        Text(part.text) if isinstance(part, Text) else part
        for part in message.parts
        if not isinstance(part, Reasoning)
    ]
    origin = message.origin
    event = EntryEvent(origin.id, origin.kind, origin.at, origin.by) if origin else None
    shown = ShownMessage(message.role, tuple(parts))
    by_tools = replies_in(msgspec.structs.replace(message, private=True)) if message.sent else ()
    return HistoryEntry(
        seq, turn, "message", shown, event, message.private, by_tools, files=origin.files if origin else ()
    )


def _shown_text(found: Found) -> str:
    shown = shown_entry(_entry(found.seq, found.turn, found.message))
    return "\n".join(part.text for part in shown.entry.parts if isinstance(part, Text)) if shown else ""


_SHOWN = SearchView("shown", _shown_text)
