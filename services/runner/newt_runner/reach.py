"""A runner that cannot reach the toolhosts or the provider-clients leaves sessions to runners that can.

It cannot know whether any other runner can, so it goes on standby and does not stop. It still claims the
sessions that have stayed unclaimed for a while. Their turns then fail with an error that people can see, and
are tried again.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

from newt_runner.runner import Runner
from newtcore.errors import Unavailable

log = logging.getLogger(__name__)

Ping = Callable[[], Awaitable[None]]  # It raises `Unavailable`, or `TimeoutError` if nothing answers.

_PAUSE_SECONDS = 1
_RETRY_SECONDS = 0.25
_ROUNDS = 3  # A failure that may be temporary counts only after this many rounds in a row.


async def watch_reach(runner: Runner, pings: Sequence[Ping]) -> None:
    failed_rounds = silent_rounds = 0
    handed_over = False
    while True:
        failures = [failure for failure in await asyncio.gather(*map(_failure, pings)) if failure]
        failed_rounds = failed_rounds + 1 if failures else 0
        silent = sum(isinstance(failure, TimeoutError) for failure in failures) == len(pings)
        silent_rounds = silent_rounds + 1 if silent else 0

        # If all services fail, standby starts at once. If only one does, the cause is more often one of its
        # replicas than our own network, so we wait for several rounds.
        standby = len(failures) == len(pings) or failed_rounds >= _ROUNDS
        if standby and not runner.standby:
            log.warning("%s; this runner goes on standby", failures[0])
            runner.set_standby(True)
        elif runner.standby and not failures:
            log.info("this runner reaches tools and models again")
            runner.set_standby(False)
            handed_over = False
        # Open calls would hang until gRPC gives up, so the turns are handed to other runners. That happens
        # only once: if no runner reaches the services, the turns must fail, and not be passed around for
        # ever.
        if silent_rounds >= _ROUNDS and not handed_over:
            runner.hand_over()
            handed_over = True
        await asyncio.sleep(_RETRY_SECONDS if failures else _PAUSE_SECONDS)


async def _failure(ping: Ping) -> Exception | None:
    try:
        await ping()
    except (Unavailable, TimeoutError) as error:
        return error
    return None
