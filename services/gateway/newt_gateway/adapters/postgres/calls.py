"""Call SQL functions about one session, and turn their refusals into errors."""

import asyncio
from collections.abc import Callable
from functools import partial
from weakref import WeakValueDictionary

from asyncpg import Record

from newt_gateway.errors import Conflict, Exists, NotFound, no_session, other_tenant
from newt_gateway.names import SessionName
from newtcore.errors import Invalid, NewtError, Unavailable
from newtinfra.postgres.database import Database

_REFUSALS: dict[str, Callable[[], NewtError]] = {
    "no_session": no_session,
    "other_tenant": other_tenant,
    "live": partial(Conflict, "the session is live, and only a new one can be a rehearsal"),
    "no_event": partial(NotFound, "there is no such event"),
    "no_approval": partial(NotFound, "there is no such open approval"),
    "under_way": partial(Conflict, "the answer is being carried out"),
    "no_webhook": partial(NotFound, "there is no such undelivered webhook"),
    "unknown_turn": partial(Invalid, "`through_turn` is not a turn in this session's history"),
    "exists": partial(Exists, "the session named by `into` already exists"),
    "taken": partial(Conflict, "a turn has already taken this event"),
    "not_dead": partial(Conflict, "this event is not dead"),
    "retrying": partial(Conflict, "a turn is open or waits to try again: let it end, or cancel it"),
    "no_turn": partial(Conflict, "no turn is open"),
    "turn_open": partial(Conflict, "a turn is open: try again when it has ended, or cancel it"),
    "leased": partial(Conflict, "a turn is running: try again when it has ended, or force the delete"),
}

_LOCK_SECONDS = 10
_locks: WeakValueDictionary[tuple[Database, SessionName], asyncio.Lock] = WeakValueDictionary()


async def change(database: Database, function: str, session: SessionName, *arguments: object) -> Record:
    """Call a SQL function whose first arguments name the session, and whose first column is the outcome.

    Changes to one session queue for a lock in this process. If they queued for its row in Postgres, each
    would hold a connection that other sessions need.
    """
    parameters = ", ".join(f"${n}" for n in range(1, len(arguments) + 3))
    lock = asyncio.Lock()
    if function != "fork_session":  # A fork locks no row of its source, and its copy may take long.
        lock = _locks.setdefault((database, session), lock)
    try:
        async with asyncio.timeout(_LOCK_SECONDS) as timeout, lock:
            timeout.reschedule(None)
            (row,) = await database.fetch(f"SELECT * FROM {function}({parameters})", *session, *arguments)
    except TimeoutError:
        raise Unavailable("Postgres: another transaction keeps the session locked") from None
    if refusal := _REFUSALS.get(row[0]):
        raise refusal()
    return row


async def session_row(database: Database, columns: str, session: SessionName) -> Record:
    row = await database.fetchrow(f"SELECT {columns} FROM sessions s WHERE agent = $1 AND key = $2", *session)
    if row is None:
        raise no_session()
    return row
