"""Post events and follow their feeds as an app would, and time each step.

It uses aiohttp and not newt's client, whose cost for each request would be much of what is measured. Nor
does it reconnect: a feed that breaks is a failure.
"""

import asyncio
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress

import aiohttp

from newt_cli.loadtest.results import Results, summarise
from newt_cli.loadtest.workload import Load
from newt_cli.serve.lifetime import allow_many_connections
from newtapi import frames
from newtcore.codec import encode
from newtkit.client.requester import segment

_SETTING_UP_AT_ONCE = 64
_CLEANING_SECONDS = 60


class _Failed(Exception):
    """A turn or a feed failed. The results count it under this exception's message."""


async def drive(
    url: str,
    agent: str,
    token: str,
    load: Load,
    *,
    keep: bool = False,
    on_ready: Callable[[], None] = lambda: None,
    on_turn: Callable[[], None] = lambda: None,
) -> Results:
    """Run the load on sessions with new keys, and delete them at the end unless `keep` is set.

    `on_ready` is called when every feed is open, just before the first event; `on_turn`, as a turn ends.
    """
    allow_many_connections()
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(),
        headers={"authorization": f"Bearer {token}"},
        read_bufsize=1 << 20,  # The buffer must hold the longest frame.
    ) as http:
        driver = _Driver(
            http, f"{url}/v1/agents/{segment(agent)}/sessions/load-{secrets.token_hex(4)}", load, on_turn
        )
        try:
            return await driver.run(on_ready)
        finally:
            if not keep:
                await driver.delete_sessions()


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, _Failed) else f"connection: {type(error).__name__}"


class _Driver:
    def __init__(
        self, http: aiohttp.ClientSession, prefix: str, load: Load, on_turn: Callable[[], None]
    ) -> None:
        self._http = http
        self._prefix = prefix
        self._load = load
        self._on_turn = on_turn
        self._slots = asyncio.Semaphore(_SETTING_UP_AT_ONCE)
        self._feeds: dict[int, aiohttp.ClientResponse] = {}
        self._times: defaultdict[str, list[float]] = defaultdict(list)
        self._failures: Counter[str] = Counter()
        self._ended = self._model_calls = self._tool_calls = self._retries = 0
        self._in_flight = self._most_in_flight = 0

    async def run(self, on_ready: Callable[[], None]) -> Results:
        load, began, idle = self._load, None, []
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(load.timeout):
                    await asyncio.gather(*map(self._open_feed, range(load.sessions + load.feeds)))
                    idle = [asyncio.create_task(self._idle(n)) for n in self._feeds if n >= load.sessions]
                    on_ready()
                    began = time.perf_counter()
                    await asyncio.gather(*(self._converse(n) for n in self._feeds if n < load.sessions))
        finally:
            for task in idle:
                task.cancel()
            for feed in self._feeds.values():
                feed.close()
        seconds = time.perf_counter() - began if began else 0
        if unfinished := load.sessions * load.turns - self._ended:
            self._failures[f"not finished in {load.timeout:g} s"] = unfinished
        turns = len(self._times["turn_completed"])
        steps = ("accepted", "turn_started", "first_text", "turn_completed")
        return Results(
            seconds=round(seconds, 3),
            turns=turns,
            turns_per_second=round(turns / seconds, 1) if seconds else 0,
            model_calls=self._model_calls,
            tool_calls=self._tool_calls,
            open_feeds=len(self._feeds),
            most_turns_in_flight=self._most_in_flight,
            retries=self._retries,
            failures=dict(self._failures),
            latency={step: summarise(self._times[step]) for step in steps if self._times[step]},
        )

    async def delete_sessions(self) -> None:
        async def delete(number: int) -> None:
            with suppress(aiohttp.ClientError):
                url = f"{self._prefix}-{number}?force=true"
                async with self._slots, self._http.delete(url, allow_redirects=False):
                    pass

        with suppress(TimeoutError):
            async with asyncio.timeout(_CLEANING_SECONDS):
                await asyncio.gather(*map(delete, range(self._load.sessions)))

    def _fail(self, cause: str, turns: int) -> None:
        self._failures[cause] += turns
        self._ended += turns

    async def _open_feed(self, number: int) -> None:
        try:
            async with self._slots:
                feed = await self._http.get(f"{self._prefix}-{number}/live", allow_redirects=False)
            if feed.status != 200:
                feed.close()
                raise _Failed(f"feed: HTTP {feed.status}")
            self._feeds[number] = feed
        except (aiohttp.ClientError, _Failed) as error:
            if number < self._load.sessions:
                self._fail(_cause(error), self._load.turns)
            else:
                self._failures["an idle feed did not open"] += 1

    async def _idle(self, number: int) -> None:
        with suppress(aiohttp.ClientError):
            while await self._feeds[number].content.readany():
                pass
        self._failures["an idle feed was lost"] += 1

    async def _converse(self, number: int) -> None:
        for turn in range(self._load.turns):
            try:
                await self._turn(number, turn)
            except (aiohttp.ClientError, _Failed) as error:
                self._fail(_cause(error), self._load.turns - turn)
                return
            self._on_turn()

    async def _turn(self, number: int, turn: int) -> None:
        body = encode({"id": f"m{turn}", "text": f"This is message {turn} of a load test."})
        began = time.perf_counter()
        async with self._http.post(
            f"{self._prefix}-{number}/events", data=body, allow_redirects=False
        ) as posted:
            await posted.read()
        if posted.status != 202:
            return self._fail(f"event: HTTP {posted.status}", 1)
        self._times["accepted"].append(time.perf_counter() - began)
        end = await self._watch(self._feeds[number], began)
        if isinstance(end, frames.TurnFailed):
            return self._fail(f"turn_failed: {end.code}", 1)
        self._times["turn_completed"].append(time.perf_counter() - began)
        self._ended += 1
        self._model_calls += end.model_calls
        self._tool_calls += end.tool_calls
        return None

    async def _watch(
        self, feed: aiohttp.ClientResponse, began: float
    ) -> frames.TurnCompleted | frames.TurnFailed:
        """Wait for the posted event's turn, which is the next one that is not a compaction."""
        started = spoke = False
        try:
            while line := await feed.content.readline():
                match frames.read_frame(line[5:]) if line.startswith(b"data:") else None:
                    case frames.TurnStarted(compaction=False) if not started:
                        started = True
                        self._times["turn_started"].append(time.perf_counter() - began)
                        self._in_flight += 1
                        self._most_in_flight = max(self._most_in_flight, self._in_flight)
                    # A reply counts as the first text too, because a feed that lags is sent no deltas.
                    case frames.TextDelta() | frames.Reply() if not spoke:
                        spoke = True
                        self._times["first_text"].append(time.perf_counter() - began)
                    case frames.TurnFailed(compaction=False, will_retry=True):
                        self._retries += 1
                    case frames.TurnCompleted(compaction=False) | frames.TurnFailed(compaction=False) as end:
                        return end
            raise _Failed("the feed ended")
        finally:
            self._in_flight -= started
