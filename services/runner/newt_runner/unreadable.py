"""A runner gives a session back unchanged if a newer newt has stored something in it that it cannot read."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from newtcore.errors import LeaseLost, Unavailable
from newtcore.ports.store import Claim, Release, Store, Write
from newtcore.prompt.layers import read_block
from newtcore.storage import Unreadable

log = logging.getLogger(__name__)

_LONGEST_WAIT_SECONDS = 30  # It is short, because the wait also holds back runners that can read the session.
_BLOCKS_REMEMBERED = 32_768

_understood: set[int] = set()  # It holds the hashes of readable blocks. Hashing is cheaper than reading.


async def only_readable(store: Store, claims: Sequence[Claim]) -> list[Claim]:
    """Give back the sessions that this newt cannot read, and return the others."""

    async def give_back(claim: Claim, why: str) -> None:
        with suppress(Unavailable, LeaseLost):
            await store.write(Write(claim.lease, 1, release=leave_alone(claim, why)))

    judged = [(claim, claim.unreadable or _unreadable_history(claim)) for claim in claims]
    await asyncio.gather(*(give_back(claim, why) for claim, why in judged if why))
    return [claim for claim, why in judged if not why]


def leave_alone(claim: Claim, why: str) -> Release:
    """Build a release that changes nothing but the session's error and its time to be tried again."""
    log.error("session %d of %s waits: %s", claim.lease.session_id, claim.agent, why)
    return Release(
        error=why,
        failures=claim.failures + 1,
        wait_seconds=min(2 << min(claim.failures, 10), _LONGEST_WAIT_SECONDS),
        seen_event=claim.last_event,
        unreadable=True,
    )


def _unreadable_history(claim: Claim) -> str | None:
    if len(_understood) > _BLOCKS_REMEMBERED:
        _understood.clear()
    for block in claim.history.blocks:
        if hash(block) not in _understood:
            try:
                read_block(block)
            except Unreadable as error:
                return str(error)
            _understood.add(hash(block))
    return None
