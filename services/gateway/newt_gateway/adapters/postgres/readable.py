"""Check that this newt understands a session, before it copies the session or adds to its history."""

from newt_gateway.adapters.postgres.calls import session_row
from newt_gateway.names import SessionName
from newtcore.builtins.checkpoint import Checkpoint
from newtcore.prompt.layers import read_block
from newtcore.session.state import SessionState
from newtcore.storage import read_stored
from newtinfra.postgres.database import Database

# This selects what a turn would read. Older history may be of any size, and is checked when it is shown.
_LIVE = """
memory, ARRAY(SELECT body FROM history WHERE session_id = s.id AND block >= s.live_from),
(SELECT checkpoint FROM history WHERE session_id = s.id AND checkpoint IS NOT NULL
 ORDER BY block DESC LIMIT 1)
"""


async def check_readable(database: Database, session: SessionName) -> None:
    """Raise `Unreadable` if a newer newt wrote the session, or `NotFound` if it does not exist."""
    state, blocks, checkpoint = await session_row(database, _LIVE, session)
    read_stored(state or b"{}", SessionState, "the session's state")
    read_stored(checkpoint or b"{}", Checkpoint, "the checkpoint")
    for block in blocks:
        read_block(block)
