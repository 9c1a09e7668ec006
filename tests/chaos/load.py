"""People who post events, cancel turns and follow their feeds, and what each of them did and saw."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import aiohttp
from chaos.app import REMIND, TOKEN

_BROKEN = (aiohttp.ClientError, TimeoutError)
_ANSWER = aiohttp.ClientTimeout(total=2)  # then the other gateway is asked


@dataclass(frozen=True)
class Posted:
    name: str
    policy: str
    deliver_at: datetime | None
    reminds: bool


def ends_turn(frame):
    return frame["type"] == "turn_completed" or (frame["type"] == "turn_failed" and not frame["will_retry"])


class Person:
    def __init__(self, key, http, gateways, random):
        self.key = key
        self.posted = []  # each got 202, before the next was sent
        self.cancels = 0
        self.streamed = []  # (id, data), as they came
        self.ended = set()  # event ids
        self.turns = 0
        self._http, self._gateways, self._random = http, gateways, random

    def _url(self, path):
        return f"{self._random.choice(self._gateways)}/v1/agents/shop/sessions/{self.key}/{path}"

    async def post(self, policy="steer", deliver_at=None, reminds=False):
        name = f"{self.key}-{len(self.posted)}"
        body = {"id": name, "text": f"#{name} {REMIND * reminds}", "policy": policy}
        if deliver_at:
            body["deliver_at"] = deliver_at.isoformat()
        while True:
            with suppress(*_BROKEN):
                async with self._http.post(self._url("events"), json=body, timeout=_ANSWER) as response:
                    if response.status == 202:
                        self.posted.append(Posted(name, policy, deliver_at, reminds))
                        return name
                    assert response.status == 503, await response.text()
            await asyncio.sleep(0.05)

    async def cancel(self):
        self.cancels += 1
        with suppress(*_BROKEN):
            async with self._http.post(self._url("cancel"), timeout=_ANSWER) as response:
                assert response.status in (202, 409, 503), await response.text()

    async def follow(self):
        """Takes whatever comes, so that a gap or a repeat is the auditor's to find."""
        while True:
            cursor = {"Last-Event-ID": str(self.streamed[-1][0])} if self.streamed else {}
            with suppress(*_BROKEN):
                async with self._http.get(self._url("live"), headers=cursor) as response:
                    assert response.status in (200, 503), await response.text()
                    rest = b""
                    async for chunk in response.content.iter_any():
                        *events, rest = (rest + chunk).split(b"\n\n")
                        for event in events:
                            self._heard(dict(line.partition(b": ")[::2] for line in event.split(b"\n")))
            await asyncio.sleep(0.05)

    def _heard(self, fields):
        if b"id" in fields:
            self.streamed.append((int(fields[b"id"]), fields[b"data"]))
            if ends_turn(frame := json.loads(fields[b"data"])) and not frame["compaction"]:
                self.ended.update(frame["event_ids"])
                self.turns += 1

    async def chat(self, enough, cancels):
        random = self._random
        while not enough.is_set():
            for _ in range(random.choice([1, 1, 2, 3])):
                policy = random.choice(["steer", "steer", "queue"])
                last = await self.post(policy, reminds=random.random() < 0.1)
                await asyncio.sleep(random.uniform(0, 0.4))
            if random.random() < 0.1:
                await self.post(deliver_at=datetime.now(UTC) + timedelta(seconds=random.uniform(0, 2)))
            if cancels and random.random() < 0.15:
                await self.cancel()
            for _ in range(50):  # nobody waits for ever, and a new message ends a session's backoff
                if last in self.ended or enough.is_set():
                    break
                await asyncio.sleep(0.1)
            await asyncio.sleep(random.uniform(0, 0.5))


@asynccontextmanager
async def crowd(gateways, size, random, prefix="p"):
    """People who follow their feeds through these processes."""
    urls = [gateway.url for gateway in gateways]
    async with (
        aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=aiohttp.ClientTimeout(),
        ) as http,
        asyncio.TaskGroup() as tasks,
    ):
        people = [Person(f"{prefix}{n}", http, urls, random) for n in range(size)]
        following = [tasks.create_task(person.follow()) for person in people]
        yield people
        for task in following:
            task.cancel()


@asynccontextmanager
async def chatting(people, cancels=True):
    enough = asyncio.Event()
    async with asyncio.TaskGroup() as tasks:
        for person in people:
            tasks.create_task(person.chat(enough, cancels))
        yield
        enough.set()
