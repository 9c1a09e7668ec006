"""A client of newt's event API, and of nothing else."""

import time
from dataclasses import dataclass

import aiohttp
import msgspec

from bench.yardstick.mocks.script import event_text
from bench.yardstick.rig.procs import Failure


class Frame(msgspec.Struct):
    type: str = ""
    compaction: bool | None = None


@dataclass(frozen=True)
class Turn:
    """Times are on the monotonic clock, which the mocks share."""

    marker: str
    posted: float
    accepted: float
    completed: float


class Session:
    """One conversation: post an event, wait for its turn to complete, repeat."""

    def __init__(self, http: aiohttp.ClientSession, url: str, key: str) -> None:
        self.http = http
        self.url = f"{url}/v1/agents/assistant/sessions/{key}"
        self.key = key
        self.live: aiohttp.ClientResponse | None = None
        self.turns: list[Turn] = []

    async def talk(self, turns: int) -> None:
        for _ in range(turns):
            marker = f"{self.key}-t{len(self.turns)}"
            event = {"id": marker, "text": event_text(marker)}
            posted = time.monotonic()
            async with self.http.post(f"{self.url}/events", json=event) as response:
                body = await response.text()
            accepted = time.monotonic()
            if response.status != 202:
                raise Failure(f"{marker}: POST events gave {response.status} {body[:300]}")
            await self.completion(marker)
            self.turns.append(Turn(marker, posted, accepted, time.monotonic()))

    async def completion(self, marker: str) -> None:
        if self.live is None:
            self.live = await self.http.get(f"{self.url}/live?cursor=0", raise_for_status=True)
        async for line in self.live.content:
            if b"turn_completed" in line or b"turn_failed" in line:
                if not line.startswith(b"data:"):
                    continue
                frame = msgspec.json.decode(line[5:], type=Frame)
                if frame.type == "turn_failed":
                    raise Failure(f"{marker}: {line[5:500].decode(errors='replace').strip()}")
                if frame.type == "turn_completed" and not frame.compaction:
                    return
        raise Failure(f"{marker}: the live feed ended before the turn did")

    def close(self) -> None:
        if self.live is not None:
            self.live.close()
