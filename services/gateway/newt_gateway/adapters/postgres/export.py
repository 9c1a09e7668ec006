"""Read all that is stored for a session and its descendants, row by row.

Every column is exported, so a column that a table gains cannot be forgotten. A test checks the tables.
"""

from base64 import b64encode
from collections.abc import AsyncGenerator
from typing import NamedTuple

import msgspec
from asyncpg import Record

from newt_gateway.adapters.postgres.calls import session_row
from newt_gateway.adapters.postgres.pages import page_of
from newt_gateway.errors import NotFound
from newt_gateway.names import SessionName
from newt_gateway.store import ExportedRow
from newtcore.codec import JsonObject, restore
from newtinfra.postgres.compression import decompress
from newtinfra.postgres.database import Database
from newtinfra.postgres.files import PostgresFiles


class Table(NamedTuple):
    kind: str  # The export gives this name to each of the table's rows.
    order: tuple[str, ...]  # These columns follow the session's id in the primary key.
    size: str  # This SQL expression estimates a row's size in bytes, once it is decompressed.


# A running turn moves data from earlier tables in this list to later ones, so this order misses nothing.
TABLES = {
    "events": Table("event", ("id",), "length(body)"),
    "journal": Table("journal", ("epoch", "write"), "8 * length(entries)"),
    "history": Table("history", ("block",), "length(body)"),
    "turns": Table("turn", ("number",), "length(record)"),
    "approvals": Table("approval", ("id",), "0"),
    "webhooks": Table("webhook", ("number",), "length(body)"),
    "frames": Table("frames", ("last_seq",), "8 * length(lines)"),
    "files": Table("file", ("upload",), "coalesce(octet_length(transcript), 0)"),
}
_DOCUMENTS = {"memory", "body", "checkpoint", "record"}  # These `bytea` columns hold JSON.
_FILES = "SELECT id FROM files WHERE session_id = $1 AND id IS NOT NULL ORDER BY upload"
_PAGE_BYTES = 256 << 10


async def export(database: Database, session: SessionName) -> AsyncGenerator[list[ExportedRow], None]:
    """Yield the export in pages. No connection is held between them, so a slow reader blocks nobody."""
    (root,) = await session_row(database, "id", session)
    for (member,) in await database.fetch("SELECT session_family($1)", root):
        if (own := await database.fetchrow("SELECT * FROM sessions WHERE id = $1", member)) is None:
            continue
        name = f"{own['agent']}/{own['key']}"
        yield [(name, "session", _data(own))]
        for table, (kind, order, _) in TABLES.items():
            after: list[object] = []
            while rows := await database.fetch(_page(table, bool(after)), member, *after):
                yield [(name, kind, _data(row)) for row in rows]
                after = [rows[-1][column] for column in order]
        for (file_id,) in await database.fetch(_FILES, member):
            async for chunk in PostgresFiles(database).content(member, file_id):
                yield [(name, "file_chunk", {"id": file_id, "base64": b64encode(chunk).decode()})]
    if not await database.fetchval("SELECT true FROM sessions WHERE id = $1", root):
        # Without this error, a partial export would look complete.
        raise NotFound("the session was deleted during its export")


def _page(table: str, follows: bool) -> str:
    _, columns, size = TABLES[table]
    order = ", ".join(columns)
    after = ", ".join(f"${number}" for number, _ in enumerate(columns, 2))
    later = f"AND ({order}) > ({after})" if follows else ""
    rows = f"SELECT * FROM {table} WHERE session_id = $1 {later}"
    return page_of(rows, order=order, limit="200", size=size, page_bytes=_PAGE_BYTES)


def _data(row: Record) -> JsonObject:
    hidden = ("session_id", "more", "bytes_before")
    return {column: _value(column, value) for column, value in row.items() if column not in hidden}


def _value(column: str, value: object) -> object:
    if not isinstance(value, bytes):
        return msgspec.to_builtins(value, enc_hook=str)
    if column == "lines":
        return [restore(line, dict) for line in decompress(value).splitlines()]
    if column == "entries":
        return msgspec.json.decode(decompress(value))
    return msgspec.json.decode(value) if column in _DOCUMENTS else b64encode(value).decode()
