"""Drive one running system through one profile and reduce what happened to numbers."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import aiohttp
import msgspec
import psutil

from bench.yardstick.mocks.script import STEPS, TOKEN, AppStats, ModelStats
from bench.yardstick.rig.audit import audit
from bench.yardstick.rig.driver import Session
from bench.yardstick.rig.postgres import Postgres
from bench.yardstick.rig.procs import cpu_seconds, pss_bytes, tree
from bench.yardstick.rig.systems import Running, Stage

T = TypeVar("T")

BROKERS = ("nats-server", "restate-server", "temporal")
SETTLE_S = 0.3  # lets writes that were not awaited land inside the metered window


@dataclass(frozen=True)
class Profile:
    sessions: int
    phases: tuple[int, ...]  # turns a session; all sessions finish a phase before the next starts
    limit_s: int


PROFILES = {
    "quick": Profile(20, (3,), 180),
    "full": Profile(50, (6,), 900),
    "burst": Profile(200, (1,), 600),
    "long": Profile(4, (10, 20, 10), 1200),
}


def cpu_by_part(system: Running, database: Postgres) -> Counter[str]:
    """Microseconds of CPU used so far."""
    used: Counter[str] = Counter()
    for root in (*system.roots, database.process):
        for process in tree(root):
            with suppress(psutil.Error, OSError):
                part = "broker" if process.name() in BROKERS else "system"
                used["postgres" if root is database.process else part] += int(cpu_seconds(process) * 1e6)
    return used


def percentiles(name: str, seconds: Sequence[float]) -> dict[str, float]:
    ordered = sorted(seconds)
    return {f"{name}_p{p}_ms": ordered[len(ordered) * p // 100] * 1e3 for p in (50, 90)}


async def talk(sessions: Sequence[Session], turns: int) -> None:
    async with asyncio.TaskGroup() as group:
        for session in sessions:
            group.create_task(session.talk(turns))


async def drain(http: aiohttp.ClientSession, mock: str, kind: type[T]) -> T:
    """A mock's counts since they were last drained."""
    async with http.post(f"{mock}/drain", raise_for_status=True) as response:
        return msgspec.json.decode(await response.read(), type=kind)


async def measure(
    profile: Profile, system: Running, database: Postgres, stage: Stage, keyed_sends: bool
) -> dict[str, float]:
    pss: list[int] = []

    async def sample_pss() -> None:
        for _ in range(profile.limit_s * 2):
            await asyncio.sleep(0.5)
            pss.append(await asyncio.to_thread(pss_bytes, system.roots))

    async with (
        asyncio.timeout(profile.limit_s),
        aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            headers={"Authorization": f"Bearer {TOKEN}"},
        ) as http,
    ):
        warm = [Session(http, system.url, f"w{i}") for i in range(4)]
        await talk(warm[:1], 1)
        await talk(warm, 1)
        for session in warm:
            session.close()
        await asyncio.sleep(SETTLE_S)
        await drain(http, stage.model, ModelStats)
        await drain(http, stage.app, AppStats)

        sessions = [Session(http, system.url, f"s{i}") for i in range(profile.sessions)]
        sampler = asyncio.create_task(sample_pss())
        wal, wall = database.wal_bytes(), 0.0
        marks = [cpu_by_part(system, database)]
        for count in profile.phases:
            start = time.monotonic()
            await talk(sessions, count)
            wall += time.monotonic() - start
            await asyncio.sleep(SETTLE_S)
            marks.append(cpu_by_part(system, database))
        wal = database.wal_bytes() - wal
        sampler.cancel()
        pss.append(pss_bytes(system.roots))
        model, app = await drain(http, stage.model, ModelStats), await drain(http, stage.app, AppStats)

    turns = [turn for session in sessions for turn in session.turns]
    audit(turns, model, app, keyed_sends)
    cpu = marks[-1] - marks[0]
    numbers = {
        **{f"cpu_{part}_ms": cpu[part] / 1e3 / model.requests for part in ("system", "postgres", "broker")},
        "cpu_total_ms": cpu.total() / 1e3 / model.requests,
        "turns_per_s": len(turns) / wall,
        **percentiles("receipt", [turn.accepted - turn.posted for turn in turns]),
        **percentiles("first_request", [model.first_request[t.marker] - t.posted for t in turns]),
        "peak_pss_mb": max(pss) / 1e6,
        "wal_kb_per_turn": wal / 1e3 / len(turns),
        "request_kb_per_turn": model.request_bytes / 1e3 / len(turns),
        "uncached_kb_per_turn": (model.request_bytes - model.cached_bytes) / 1e3 / len(turns),
        "cached_percent": 100 * model.cached_bytes / model.request_bytes,
        "streamed_percent": 100 * model.streamed / model.requests,
    }
    if len(profile.phases) > 1:
        calls = profile.sessions * len(STEPS)
        first = (marks[1] - marks[0]).total() / 1e3 / (calls * profile.phases[0])
        last = (marks[-1] - marks[-2]).total() / 1e3 / (calls * profile.phases[-1])
        numbers |= {"cpu_first10_ms": first, "cpu_last10_ms": last, "cpu_growth": last / first}
    return numbers
